//! `.tflite` models: the importer, and `vxtrace run`.

mod agreement;
mod command;
mod fuzz;
mod library;
mod operators;
mod simulator;
mod sketch;
