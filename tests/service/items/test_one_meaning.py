"""An item means the same in a catalogue file, in a request, in an import and in an export."""
