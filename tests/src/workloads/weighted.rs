//! The operations that have weights.

use vx_backend::{Op, PadType, Port, ops};

use super::{Image, Workload};

impl Image {
    pub(super) fn products(self) -> Vec<Workload> {
        let (Self { w, h, c, .. }, same) = (self, PadType::Same);
        let weighted = |op, input: &[usize], weights: &[usize]| {
            let inputs = [self.tensor(input), self.tensor(weights).constant()];
            Workload::new(op, inputs).summing(weights.iter().product::<usize>() / c)
        };
        let (image, line, volume) = (&self.shape(), &[w * h, c, 1], &[w, h, 4, c, 1]);
        let matrices = [self.tensor(&[w, h, c]), self.tensor(&[h, w, c])];
        vec![
            weighted(op!(Conv1d { padding: same }), line, &[3, c, c]),
            weighted(op!(Conv2d { padding: same }), image, &[3, 3, c, c]),
            weighted(op!(Conv2d {}), image, &[1, 1, c, c]).named("pointwise"),
            weighted(
                op!(Conv2d {
                    padding: same,
                    multiplier: 1
                }),
                image,
                &[3, 3, c, 1],
            )
            .named("depthwise"),
            weighted(
                op!(Conv3d {
                    padding: PadType::Valid
                }),
                volume,
                &[2, 2, 3, c, c],
            ),
            weighted(
                op!(GroupedConv1d {
                    padding: same,
                    group: 2
                }),
                line,
                &[3, c / 2, c],
            ),
            weighted(
                op!(GroupedConv2d {
                    padding: same,
                    group_number: 2
                }),
                image,
                &[3, 3, c / 2, c],
            ),
            weighted(op!(DeConv1d { stride: 2 }), line, &[4, c, c]).deep(2 * c),
            weighted(op!(DeConv2d { stride: [2, 2] }), image, &[2, 2, c, c]).deep(c),
            weighted(op!(FullyConnected {}), &[c, w * h], &[c, c]),
            weighted(op!(FullyConnected {}), &[w * h, 1], &[w * h, c]).named("one row"),
            Workload::new(op!(Matmul {}), matrices).summing(w),
        ]
    }

    /// Layers with as many units as features, over `h` steps of a batch of one.
    pub(super) fn recurrent(self) -> Vec<Workload> {
        let Self { h, c, .. } = self;
        let matrix = |directions| {
            self.tensor(&[c, c, directions])
                .within(-0.2..=0.2)
                .constant()
        };
        let layer = |op: Op, input: &[usize], directions: usize| {
            let operand = |port: &Port| match port {
                Port::Required("input") => Some(self.tensor(input)),
                Port::Required("h_state") => Some(self.tensor(&[c, 1])),
                Port::Required(_) => Some(matrix(directions)),
                _ => None,
            };
            let inputs: Vec<_> = op.signature().inputs.iter().map(operand).collect();
            let matrices = inputs
                .iter()
                .flatten()
                .filter(|input| input.spec.shape.len() == 3)
                .count();
            Workload::new(op, inputs).deep((matrices - 1).max(2) * c)
        };
        let (units, steps, timed) = (c as u32, &[c, h, 1], &[c, 1, h]);
        let memory = [
            self.tensor(&[c, 1]),
            self.tensor(&[c * h, 1]),
            self.tensor(&[c, c]).constant(),
            self.tensor(&[h, c]).constant(),
        ];
        vec![
            layer(op!(RNNCell {}), &[c, 1], 1),
            layer(op!(UnidirectionalSequenceRnn {}), steps, 1),
            layer(op!(BidirectionalSequenceRnn {}), steps, 1),
            layer(op!(UnidirectionalSequenceRnnExt {}), timed, 1),
            layer(op!(BidirectionalSequenceRnnExt {}), timed, 2),
            layer(op!(GRUCell { num_units: units }), &[c, 1], 1),
            layer(
                op!(UnidirectionalSequenceGRU {
                    num_units: units,
                    return_sequences: true
                }),
                timed,
                1,
            ),
            layer(
                op!(UnidirectionalSequenceLstm {
                    return_sequences: true
                }),
                steps,
                1,
            ),
            layer(
                op!(BidirectionalSequenceLstm {
                    return_sequences: true
                }),
                steps,
                1,
            ),
            Workload::new(
                op!(Svdf {
                    rank: 1,
                    num_units: c as i32,
                    spectrogram_length: h as i32
                }),
                memory,
            )
            .deep(c + h),
        ]
    }
}
