use fastrand::Rng;
use vx_backend::DataType;
use vx_backend::ops::{self, LstmActivation, RnnActivation};

use super::setting::{
    ANY, FLOAT, Setting, Vector, at, dot, hard_sigmoid, maybe_unbound, sigmoid, with_state,
};
use crate::operations::pick;
use crate::{Array, Problem};

type Lstm = ops::UnidirectionalSequenceLstm;
/// Something for the input, forget, cell and output gates.
type Gates = [Option<Array>; 4];

/// Which optional operands are bound.
#[derive(Clone, Copy, Default)]
struct Options {
    coupled: bool,
    peephole: bool,
    projection: bool,
    layer_norm: bool,
}

/// The operands of one direction.
struct Layer {
    weights: Gates,
    recurrent: Gates,
    peepholes: Gates,
    biases: Gates,
    norms: Gates,
    aux_weights: Gates,
    projection: [Option<Array>; 2],
    hidden: Array,
    cell: Array,
}

impl Layer {
    fn random(
        rng: &mut Rng,
        setting: &Setting,
        input: &Array,
        aux: Option<&Array>,
        options: Options,
    ) -> Self {
        let units = rng.usize(3..=5);
        let width = if options.projection {
            rng.usize(2..=4)
        } else {
            units
        };
        let hidden = setting.state(rng, width, if options.projection { 3.0 } else { 1.0 });
        let cell = setting.cell_state(rng, units);
        let gates = |make: &mut dyn FnMut(usize) -> Option<Array>| -> Gates {
            std::array::from_fn(|gate| make(gate).filter(|_| gate > 0 || !options.coupled))
        };
        let vector = |rng: &mut Rng| Array::random(rng, &[units], DataType::Float32, -1.0..=1.0);
        let weights = gates(&mut |_| Some(setting.weights(rng, input, units)));
        let projection = options
            .projection
            .then(|| setting.weights(rng, &cell, width));
        let projection_bias = projection
            .as_ref()
            .filter(|_| rng.bool())
            .map(|weights| setting.bias(rng, &cell, weights));
        Self {
            recurrent: gates(&mut |_| Some(setting.weights(rng, &hidden, units))),
            peepholes: gates(&mut |gate| (options.peephole && gate != 2).then(|| vector(rng))),
            biases: gates(&mut |gate| Some(setting.bias(rng, input, weights[gate].as_ref()?))),
            norms: gates(&mut |_| options.layer_norm.then(|| vector(rng))),
            aux_weights: gates(&mut |_| Some(setting.weights(rng, aux?, units))),
            projection: [projection, projection_bias],
            weights,
            hidden,
            cell,
        }
    }

    /// What a gate's activation is applied to. `rows` are the input, auxiliary input and output.
    fn sums(&self, gate: usize, rows: [&[f64]; 3], cell: &[f64]) -> Vector {
        let matrices = [
            &self.weights[gate],
            &self.aux_weights[gate],
            &self.recurrent[gate],
        ];
        let sum = |unit| {
            let products = matrices
                .iter()
                .zip(rows)
                .filter_map(|(weights, row)| Some(dot(weights.as_ref()?, unit, row)));
            products.sum::<f64>() + at(&self.peepholes[gate], unit) * cell[unit]
        };
        let units = || 0..cell.len();
        let mean = units().map(sum).sum::<f64>() / cell.len() as f64;
        let variance =
            units().map(|unit| sum(unit).powi(2)).sum::<f64>() / cell.len() as f64 - mean * mean;
        let normalized = |unit: usize| match &self.norms[gate] {
            Some(norm) => norm.values[unit] * (sum(unit) - mean) / (variance + 1e-8).sqrt(),
            None => sum(unit),
        };
        units()
            .map(|unit| normalized(unit) + at(&self.biases[gate], unit))
            .collect()
    }

    fn step(&self, op: &Lstm, rows: [&[f64]; 3], cell: &[f64]) -> Vec<Vector> {
        let (gate, squash) = (function(op.recurrent_act_type), function(op.act_type));
        let clip = |value: f64, limit: f32| {
            if limit == 0.0 {
                value
            } else {
                value.abs().min(limit.into()).copysign(value)
            }
        };
        let [i, f, c] = [0, 1, 2].map(|gate| self.sums(gate, rows, cell));
        let next = |unit: usize| {
            let forget = gate(f[unit] + f64::from(op.forget_bias));
            let admit = if self.weights[0].is_some() {
                gate(i[unit])
            } else {
                1.0 - forget
            };
            clip(forget * cell[unit] + admit * squash(c[unit]), op.cell_clip)
        };
        let cell: Vector = (0..cell.len()).map(next).collect();
        let output = self.sums(3, rows, &cell).into_iter().zip(&cell);
        let mut hidden: Vector = output
            .map(|(sum, &cell)| gate(sum) * squash(cell))
            .collect();
        if let [Some(weights), bias] = &self.projection {
            let project = |unit| clip(dot(weights, unit, &hidden) + at(bias, unit), op.proj_clip);
            hidden = (0..weights.shape[1]).map(project).collect();
        }
        vec![hidden, cell]
    }

    /// The output, the hidden state and the cell state.
    fn solve(
        &self,
        op: &Lstm,
        setting: &Setting,
        input: &Array,
        aux: Option<&Array>,
        backward: bool,
    ) -> [Array; 3] {
        let history = setting.walk(
            backward,
            &[&self.hidden, &self.cell],
            |step, sample, states| {
                let aux = aux.map_or(Vec::new(), |aux| setting.row(aux, step, sample));
                self.step(
                    op,
                    [&setting.row(input, step, sample), &aux, &states[0]],
                    &states[1],
                )
            },
        );
        let hidden = setting.last(&history, backward, 0, &self.hidden);
        let output = if op.return_sequences {
            setting.every_step(&history, &self.hidden)
        } else {
            hidden.clone()
        };
        [
            output,
            hidden,
            setting.last(&history, backward, 1, &self.cell),
        ]
    }

    /// Binds its operands from the input weights to the projection's bias.
    fn bind_weights(&self, problem: Problem) -> Problem {
        let groups = [
            &self.weights[..],
            &self.recurrent,
            &self.peepholes[..2],
            &self.peepholes[3..],
            &self.biases,
            &self.projection,
        ];
        bind(problem, &groups.concat())
    }
}

fn bind(problem: Problem, constants: &[Option<Array>]) -> Problem {
    constants.iter().cloned().fold(problem, Problem::constant)
}

fn function(activation: LstmActivation) -> fn(f64) -> f64 {
    match activation {
        LstmActivation::Relu => |x| x.max(0.0),
        LstmActivation::Sigmoid => sigmoid,
        LstmActivation::HardSigmoid => hard_sigmoid,
        _ => f64::tanh,
    }
}

fn random_op(rng: &mut Rng, setting: &Setting) -> Lstm {
    Lstm {
        cell_clip: pick(rng, &[0.0, 0.7]),
        forget_bias: pick(rng, &[0.0, 1.0]),
        time_major: setting.time_major,
        recurrent_act_type: pick(rng, &[LstmActivation::Sigmoid, LstmActivation::HardSigmoid]),
        return_sequences: rng.bool(),
        ..Lstm::default()
    }
}

/// What the driver computes in full.
fn supported_options(rng: &mut Rng) -> Options {
    Options {
        coupled: rng.bool(),
        projection: rng.bool(),
        layer_norm: rng.bool(),
        peephole: false,
    }
}

/// Any types, with or without the input gate.
pub fn one_way(rng: &mut Rng) -> Problem {
    let setting = Setting::random(rng, ANY);
    let options = match setting.types.0 {
        DataType::Float32 => supported_options(rng),
        _ => Options {
            coupled: rng.bool(),
            ..Options::default()
        },
    };
    let op = random_op(rng, &setting);
    one_way_problem(rng, &setting, op, options, None)
}

/// Also what the driver leaves out: peepholes, the auxiliary input, `act_type` and `proj_clip`.
pub fn one_way_with_options(rng: &mut Rng) -> Problem {
    let setting = Setting::random(rng, FLOAT);
    let op = Lstm {
        proj_clip: pick(rng, &[0.0, 0.3]),
        act_type: pick(
            rng,
            &[
                LstmActivation::Tanh,
                LstmActivation::Tanh,
                LstmActivation::Relu,
            ],
        ),
        ..random_op(rng, &setting)
    };
    let options = Options {
        peephole: rng.bool(),
        ..supported_options(rng)
    };
    let aux = rng.bool().then(|| setting.input(rng));
    one_way_problem(rng, &setting, op, options, aux)
}

/// Marks what the driver gets wrong in either kind of LSTM.
fn known(problem: Problem, has_aux: bool) -> Problem {
    problem
        .driver_fault(
            has_aux,
            "an auxiliary input gives other values than its definition",
        )
        .driver_imprecise(
            true,
            3e-3,
            "its gates are off by about 1e-4, even in float32",
        )
}

fn one_way_problem(
    rng: &mut Rng,
    setting: &Setting,
    op: Lstm,
    options: Options,
    aux: Option<Array>,
) -> Problem {
    let input = setting.input(rng);
    let mut layer = Layer::random(rng, setting, &input, aux.as_ref(), options);
    let states = [
        maybe_unbound(rng, &mut layer.hidden),
        maybe_unbound(rng, &mut layer.cell),
    ];
    let outputs = layer.solve(&op, setting, &input, aux.as_ref(), false);
    let ignores_clip = op.proj_clip > 0.0 && options.projection;
    let problem = known(setting.problem(op.clone()), aux.is_some())
        .driver_fault(
            options.projection && states[1].is_none(),
            "with a projection, an unbound c_state is not zeros",
        )
        .driver_fault(
            options.peephole,
            "peephole weights give other values than their definition",
        )
        .driver_fault(
            op.act_type != LstmActivation::Tanh,
            "an act_type that is not kTANH gives other values",
        )
        .driver_fault(ignores_clip, "results exceed proj_clip");
    let mut problem = states.into_iter().fold(problem.input(input), with_state);
    problem = bind(layer.bind_weights(problem), &layer.norms);
    problem = bind(with_state(problem, aux), &layer.aux_weights);
    outputs.into_iter().fold(problem, Problem::output)
}

pub fn two_way(rng: &mut Rng) -> Problem {
    let (setting, options) = (Setting::random(rng, FLOAT), supported_options(rng));
    let (input, op) = (setting.input(rng), random_op(rng, &setting));
    let aux = (rng.u8(..4) == 0).then(|| setting.input(rng));
    let layers = [(); 2].map(|()| Layer::random(rng, &setting, &input, aux.as_ref(), options));
    let outputs =
        [0, 1].map(|side| layers[side].solve(&op, &setting, &input, aux.as_ref(), side == 1));
    let op = ops::BidirectionalSequenceLstm {
        cell_clip: op.cell_clip,
        proj_clip: op.proj_clip,
        act_type: RnnActivation::Tanh,
        forget_bias: op.forget_bias,
        time_major: op.time_major,
        recurrent_act_type: op.recurrent_act_type.into(),
        return_sequences: op.return_sequences,
    };
    let [forward, backward] = layers;
    let problem = known(setting.problem(op), aux.is_some())
        .driver_fault(
            setting.steps > 1 && !setting.is_steady,
            "the backward output is wrong where steps have different inputs",
        )
        .driver_fault(
            options.projection && setting.steps > 1,
            "a projection over several steps can crash Compile, or spoil the backward output",
        )
        .input(input);
    let mut problem = backward.bind_weights(forward.bind_weights(problem));
    problem = [forward.hidden, forward.cell, backward.hidden, backward.cell]
        .into_iter()
        .fold(problem, Problem::input);
    let rest = [
        forward.aux_weights,
        backward.aux_weights,
        forward.norms,
        backward.norms,
    ];
    problem = bind(with_state(problem, aux), &rest.concat());
    outputs.into_iter().flatten().fold(problem, Problem::output)
}
