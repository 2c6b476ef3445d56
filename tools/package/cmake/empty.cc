// CMake wants a source for each program, even one whose `main` is in a library.
