"""The last step: checked events are put in order, and grouped into visits."""
