"""From users' files to stored cases."""
