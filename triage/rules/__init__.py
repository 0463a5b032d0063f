"""Policy rules: their versions, their test before activation, their files and their record."""
