// The preload library.
