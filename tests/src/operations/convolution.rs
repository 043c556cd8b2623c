use crate::Generator;

pub const GENERATORS: &[Generator] = &[];
