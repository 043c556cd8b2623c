//! `.tflite` models: the importer, and `vxtrace run`.

mod agreement;
mod operators;
mod sketch;
