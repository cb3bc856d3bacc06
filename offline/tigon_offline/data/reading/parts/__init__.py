"""One file of a log or a catalogue, taken through the steps in order."""
