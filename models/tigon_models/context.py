"""The limits on an event's context, which are the same in a request and in a file."""

MAX_CONTEXT_FIELDS = 8
MAX_CONTEXT_LENGTH = 64  # of a name, and of a value
MAX_CONTEXT_VALUES = 4000  # of one field, that are counted; a travel site has so many cities
