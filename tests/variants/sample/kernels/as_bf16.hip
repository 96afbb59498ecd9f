// These tests pass only what needs no conversion.
