"""What stands in the place of a secret's value, for a model and in the journal."""

BLANK = "[secret]"
