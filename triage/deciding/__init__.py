"""From stored evidence to decisions: filing, recall, the policy, learning and trust."""
