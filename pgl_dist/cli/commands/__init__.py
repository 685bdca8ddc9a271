"""Each command is the function of its name. They import the library only when they run."""
