mod gru;
mod lstm;
mod rnn;
mod setting;
mod svdf;

use crate::Generator;

pub const GENERATORS: &[Generator] = &[
    rnn::cell,
    rnn::one_way,
    rnn::two_way,
    |rng| rnn::stacked(rng, 1),
    |rng| rnn::stacked(rng, 2),
    gru::cell,
    gru::sequence,
    lstm::one_way,
    lstm::one_way_with_options,
    lstm::two_way,
    svdf::step,
];
