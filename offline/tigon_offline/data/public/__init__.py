"""Public benchmarks, from their publishers' files to a log and a catalogue."""
