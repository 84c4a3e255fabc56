"""The clue cache and what fills it."""
