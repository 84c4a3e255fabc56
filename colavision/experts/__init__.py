"""The vision-language models that give clues."""
