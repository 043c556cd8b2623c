//! A small quantized application, and traces of it to test with.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tempfile::TempDir;
use vx_backend::{
    API, Context, DataType, Graph, Quantization, Result, Tensor, TensorAttribute, TensorSpec, ops,
};
use vxtrace::session::Action;
use vxtrace_tracer::{Event, Form, PlayError, Player, Recorder, Trace};

/// The weights of the sample's convolution.
pub const WEIGHTS: [u8; 18] = [
    131, 97, 160, 142, 190, 88, 120, 150, 105, 170, 111, 135, 76, 149, 181, 126, 99, 158,
];

/// A convolution with a stride of 2, and a `Relu`.
pub struct Sample {
    /// The graph.
    pub graph: Graph,
    /// Its input, `uint8[7, 5, 1, 1]`.
    pub input: Tensor,
    /// Its output, `uint8[3, 2, 2, 1]`.
    pub output: Tensor,
}

impl Sample {
    /// Builds it.
    pub fn new(context: &Context) -> Result<Self> {
        use TensorAttribute::*;
        let graph = context.create_graph();
        let spec = |data_type, shape: &[u32], attribute, scale, zero_point| {
            TensorSpec::new(data_type, shape, attribute)
                .quantized(Quantization::asymmetric(scale, zero_point))
        };
        let input = graph.create_tensor(&spec(DataType::Uint8, &[7, 5, 1, 1], Input, 0.5, 100))?;
        let weights = graph.create_tensor_from(
            &spec(DataType::Uint8, &[3, 3, 1, 2], Constant, 0.25, 128),
            &WEIGHTS,
        )?;
        let bias = graph.create_tensor_from(
            &spec(DataType::Int32, &[2], Constant, 0.125, 0),
            &[900, -700],
        )?;
        let middle = graph.create_tensor(&spec(DataType::Uint8, &[], Transient, 20.0, 60))?;
        let output =
            graph.create_tensor(&spec(DataType::Uint8, &[3, 2, 2, 1], Output, 20.0, 60))?;
        let convolution = ops::Conv2d {
            stride: [2, 2],
            ..Default::default()
        };
        graph
            .create_operation(convolution)
            .bind(&[&input, &weights, &bias], &[&middle])?;
        graph
            .create_operation(ops::Relu)
            .bind(&[&middle], &[&output])?;
        Ok(Self {
            graph,
            input,
            output,
        })
    }

    /// Runs it on the random frame of this seed.
    pub fn run(&self, seed: u64) -> Result<Vec<u8>> {
        let mut frame = [0; 35];
        Rng::with_seed(seed).fill(&mut frame);
        self.input.copy_data_to_tensor(&frame)?;
        self.graph.run()?;
        self.output.to_vec()
    }
}

/// A trace in a temporary folder, with room beside it for what a test makes of it.
pub struct Recording {
    /// The folder of the trace.
    pub trace: PathBuf,
    scratch: TempDir,
}

impl Recording {
    /// Records what `job` does with a context on `cpu`.
    pub fn of(job: impl FnOnce(&Context) -> Result<()>) -> Self {
        let (recording, result) = Self::returning(job);
        result.unwrap();
        recording
    }

    /// Records what `job` does with a context on `cpu`, and gives what it returned too.
    pub fn returning<T>(job: impl FnOnce(&Context) -> T) -> (Self, T) {
        let scratch = TempDir::new().unwrap();
        let trace = scratch.path().join("trace");
        let recorder = Recorder::create(&trace).unwrap();
        let result = recorder.scope(|| job(&Context::on("cpu").unwrap()));
        recorder.finish().unwrap();
        (Self { trace, scratch }, result)
    }

    /// Records this many runs of the [`Sample`].
    pub fn sample(runs: u64) -> Self {
        Self::of(|context| {
            let sample = Sample::new(context)?;
            (0..runs).try_for_each(|seed| sample.run(seed).map(drop))
        })
    }

    /// A trace of this text and raw data, as TIM-VX's tracer writes them.
    pub fn written(text: &str, data: &[u8]) -> Self {
        let scratch = TempDir::new().unwrap();
        let trace = scratch.path().join("trace");
        fs::create_dir(&trace).unwrap();
        fs::write(trace.join("trace_log.cc"), text).unwrap();
        fs::write(trace.join("trace_bin.bin"), data).unwrap();
        Self { trace, scratch }
    }

    /// A path beside the trace.
    pub fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Its `trace_log.cc`.
    pub fn text(&self) -> String {
        fs::read_to_string(self.trace.join("trace_log.cc")).unwrap()
    }

    /// Replaces the first `old` in its text.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.text();
        assert!(text.contains(old), "{old:?} is not in:\n{text}");
        fs::write(self.trace.join("trace_log.cc"), text.replacen(old, new, 1)).unwrap();
    }

    /// Plays it on `cpu`, and returns the bytes of each tensor that it reads, or the first error of
    /// a call.
    pub fn play(&self) -> Result<Vec<Vec<u8>>> {
        let (mut player, mut reads) = (Player::default(), Vec::new());
        let trace = Trace::open(&self.trace, API).unwrap_or_else(|error| panic!("{error}"));
        for event in trace.events() {
            let Event::Call(call, _) = event.unwrap_or_else(|error| panic!("{error}")) else {
                continue;
            };
            if Action::of(&call) == Action::Open {
                player.substitute(&call, Context::on("cpu")?);
                continue;
            }
            match player.play(&call) {
                Ok(reply) => reads.extend(reply.outputs),
                Err(PlayError::Failed(error)) => return Err(*error.downcast().unwrap()),
                Err(error) => panic!("line {}: {error}", call.line),
            }
        }
        Ok(reads)
    }

    /// Plays it from its binary and then from its text, which must read the same bytes.
    pub fn play_both(&self) -> Result<Vec<Vec<u8>>> {
        let form = || Trace::open(&self.trace, API).unwrap().form();
        assert_eq!(form(), Form::Binary);
        let from_binary = self.play();
        self.edit("", "// An edited text is parsed.\n");
        assert_eq!(form(), Form::Edited);
        let from_text = self.play();
        assert_eq!(
            from_binary.as_ref().ok(),
            from_text.as_ref().ok(),
            "{from_text:?}"
        );
        from_binary
    }
}
