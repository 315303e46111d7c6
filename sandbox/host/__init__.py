"""What every layer needs from the machine: errors, files, the state directory, the terminal."""
