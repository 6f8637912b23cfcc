"""Makes the output load and run as the input did, with edits that change no value."""
