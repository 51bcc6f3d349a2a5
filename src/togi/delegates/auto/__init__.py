"""`delegates="auto"`: a device is used once it has shown, in a child process, that it is right and fast."""
