//! Data that reaches a graph through buffers, descriptors and mappings, and what a trace keeps of it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};
use vx_backend::TensorAttribute::{Constant, Input, Output};
use vx_backend::{
    Context, DataType, DmaBufferDesc, ErrorKind, Graph, SharedBuffer, Tensor, TensorAttribute,
    TensorSpec, ops,
};
use vxtrace_tests::sample::Recording;

fn spec(attribute: TensorAttribute) -> TensorSpec {
    TensorSpec::new(DataType::Int8, [2], attribute)
}

fn negate(graph: &Graph, input: &Tensor, output: &Tensor) {
    graph
        .create_operation(ops::Neg)
        .bind(&[input], &[output])
        .unwrap();
}

fn negation(context: &Context) -> (Graph, Tensor, Tensor) {
    let graph = context.create_graph();
    let [input, output] = [Input, Output].map(|role| graph.create_tensor(&spec(role)).unwrap());
    negate(&graph, &input, &output);
    (graph, input, output)
}

/// Checks that the trace of `job` has only plain copies, and reads these outputs when it is played.
fn assert_replays(expected: &[[i8; 2]], job: impl FnOnce(&Context)) {
    let (recording, ()) = Recording::returning(job);
    let text = recording.text();
    for call in ["CreateIOTensor", "DmaBufferDesc", "map(", "Handle("] {
        assert!(!text.contains(call), "{text}");
    }
    let expected: Vec<_> = expected
        .iter()
        .map(|read| read.map(i8::cast_unsigned))
        .collect();
    assert_eq!(recording.play_both().unwrap(), expected);
}

fn memfd(content: &[u8]) -> (File, DmaBufferDesc) {
    let file = File::from(memfd_create("frame", MemfdFlags::CLOEXEC).unwrap());
    file.write_all_at(content, 0).unwrap();
    let descriptor = DmaBufferDesc::new(file.try_clone().unwrap());
    (file, descriptor)
}

#[test]
fn each_run_sees_the_callers_buffers_with_or_without_a_flush() {
    assert_replays(&[[-1, -2], [-3, -2], [-3, -4], [-5, -6]], |context| {
        let graph = context.create_graph();
        let (source, sink) = (
            SharedBuffer::copy_of(&[1i8, 2, 99]).unwrap(),
            SharedBuffer::zeroed(2).unwrap(),
        );
        let input = graph.create_io_tensor(&spec(Input), &source).unwrap();
        let output = graph.create_io_tensor(&spec(Output), &sink).unwrap();
        negate(&graph, &input, &output);
        let run = || graph.run().map(|()| sink.to_vec::<i8>()).unwrap();
        assert_eq!(run(), [-1, -2]);
        source.with(|values: &mut [i8]| values[0] = 3);
        assert_eq!(run(), [-3, -2]);
        source.with(|values: &mut [i8]| values[1] = 4);
        input.flush_cache_for_handle().unwrap();
        assert_eq!(run(), [-3, -4]);
        input.copy_data_to_tensor(&[5i8, 6]).unwrap();
        assert_eq!(source.to_vec::<i8>(), [5, 6, 99]);
        assert_eq!(run(), [-5, -6]);
        sink.with(|values: &mut [i8]| values.fill(0));
        output.invalidate_cache_for_handle().unwrap();
        assert_eq!(sink.to_vec::<i8>(), [-5, -6]);
    });
}

#[test]
fn dma_buffers_are_read_and_written_by_each_run() {
    assert_replays(&[[-1, -2], [-7, -2]], |context| {
        let graph = context.create_graph();
        let ((camera, source), (screen, sink)) = (memfd(&[1, 2]), memfd(&[0, 0, 9]));
        let input = graph.create_dma_tensor(&spec(Input), &source).unwrap();
        negate(
            &graph,
            &input,
            &graph.create_dma_tensor(&spec(Output), &sink).unwrap(),
        );
        graph.run().unwrap();
        camera.write_all_at(&[7], 0).unwrap();
        graph.run().unwrap();
        let mut shown = [0; 3];
        screen.read_exact_at(&mut shown, 0).unwrap();
        assert_eq!(shown.map(u8::cast_signed), [-7, -2, 9]);

        camera.set_len(1).unwrap();
        let error = graph.run().unwrap_err().to_string();
        assert!(
            error.contains("tensor_0") && error.contains("has 1 bytes"),
            "{error}"
        );
    });
}

#[test]
fn writes_to_a_mapping_arrive_when_it_is_flushed_unmapped_or_dropped() {
    assert_replays(&[[-1, 0], [-1, -2], [-3, -2]], |context| {
        let (graph, input, output) = negation(context);
        let run = || {
            graph
                .run()
                .map(|()| output.map::<i8>().unwrap().to_vec())
                .unwrap()
        };
        let mut mapping = input.map::<i8>().unwrap();
        mapping[0] = 1;
        mapping.flush().unwrap();
        assert_eq!(run(), [-1, 0]);
        mapping[1] = 2;
        mapping.unmap().unwrap();
        assert_eq!(run(), [-1, -2]);
        input.map::<i8>().unwrap()[0] = 3;
        assert_eq!(run(), [-3, -2]);
    });
}

#[test]
fn swapping_exchanges_buffers_and_contents() {
    assert_replays(&[[-1, -2], [1, 2], [-8, -9]], |context| {
        let (graph, input, output) = negation(context);
        let [first, second] = [[1i8, 2], [8, 9]].map(|data| SharedBuffer::copy_of(&data).unwrap());
        assert!(input.swap_buffer(&first).unwrap().is_none());
        graph.run().unwrap();
        assert_eq!(output.to_vec::<i8>().unwrap(), [-1, -2]);

        input.swap_handle(&output).unwrap();
        first.with(|values: &mut [i8]| values.fill(0));
        graph.run().unwrap();
        assert_eq!(first.to_vec::<i8>(), [1, 2]);

        input.swap_buffer(&second).unwrap();
        graph.run().unwrap();
        assert_eq!(first.to_vec::<i8>(), [-8, -9]);
    });
}

#[test]
fn misuse_is_refused() {
    let (graph, input, output) = negation(&Context::on("cpu").unwrap());
    let constant = graph.create_tensor(&spec(Constant)).unwrap();
    let [short, long] = [1, 2].map(|size| SharedBuffer::zeroed(size).unwrap());
    let wide = graph
        .create_tensor(&TensorSpec::new(DataType::Int8, [3], Input))
        .unwrap();
    let errors = [
        (
            graph.create_io_tensor(&spec(Input), &short).err(),
            ErrorKind::Invalid,
        ),
        (
            graph.create_io_tensor(&spec(Constant), &long).err(),
            ErrorKind::NoAccess,
        ),
        (
            graph.create_dma_tensor(&spec(Input), &memfd(&[]).1).err(),
            ErrorKind::Invalid,
        ),
        (input.swap_buffer(&short).err(), ErrorKind::Invalid),
        (input.swap_handle(&wide).err(), ErrorKind::Invalid),
        (input.map::<f32>().err(), ErrorKind::Invalid),
        (constant.map::<i8>().err(), ErrorKind::NoAccess),
        (output.flush_cache_for_handle().err(), ErrorKind::NoAccess),
        (
            input.invalidate_cache_for_handle().err(),
            ErrorKind::NoAccess,
        ),
    ];
    for (row, (error, kind)) in errors.into_iter().enumerate() {
        assert_eq!(error.map(|error| error.kind()), Some(kind), "row {row}");
    }
}

/// A negation as TIM-VX's tracer writes it, with `input` to create the input and `calls` before the run.
fn foreign(input: &str, calls: &str) -> Recording {
    let text = format!(
        "auto ctx_0 = tim::vx::Context::Create();
        auto graph_0 = ctx_0->CreateGraph();
        auto spec_0 = tim::vx::TensorSpec((tim::vx::DataType)1, {{2}}, (tim::vx::TensorAttribute)8);
        auto spec_1 = tim::vx::TensorSpec((tim::vx::DataType)1, {{2}}, (tim::vx::TensorAttribute)16);
        auto dma_0 = tim::vx::DmaBufferDesc();
        std::vector<char> data = {{1, 2}};
        void* old = nullptr;
        auto tensor_0 = graph_0->{input};
        auto tensor_1 = graph_0->CreateIOTensor(spec_1, std::vector<char>(2).data());
        auto Neg_0 = graph_0->CreateOperation<tim::vx::ops::Neg>();
        Neg_0->BindInput(tensor_0);
        Neg_0->BindOutput(tensor_1);
        {calls}
        graph_0->Run();
        tensor_1->InvalidateCacheForHandle();
        tensor_1->map(1);
        tensor_1->unmap();
        tensor_1->CopyDataFromTensor(std::vector<char>(2).data());"
    );
    Recording::written(&text, &[])
}

const OWNED: &str = "CreateTensor(spec_0, data.data())";
const BORROWED: &str = "CreateIOTensor(spec_0, data.data())";

#[test]
fn a_foreign_trace_that_hid_an_input_is_refused() {
    for (input, calls) in [
        (OWNED, "tensor_0->map(0); tensor_0->unmap();"),
        (OWNED, "tensor_0->SwapHandle(data.data(), false, &old);"),
        (BORROWED, "tensor_0->FlushCacheForHandle();"),
        (BORROWED, "tensor_0->unmap();"),
        ("CreateTensor(spec_0, dma_0)", ""),
    ] {
        let error = foreign(input, calls).play().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::MissingData, "{input} {calls}");
        assert!(error.to_string().contains("tensor_"), "{error}");
    }
}

#[test]
fn every_other_call_of_tim_vxs_tracer_replays() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tensor.txt");
    let calls = format!(
        "ctx_0->isClOnly(); ctx_0->hasSP(); graph_0->PrintGraph();
        graph_0->UpdateTensorConsumersMap(tensor_0, Neg_0);
        graph_0->UpdateTensorProducerMap(tensor_1, Neg_0.get());
        auto graph_1 = ctx_0->CreateGraph(); Neg_0->Clone(graph_1);
        Neg_0->SetRoundingPolicy((tim::vx::OverflowPolicy)1, (tim::vx::RoundingPolicy)1, (tim::vx::RoundType)1, 0);
        tensor_0->GetDataType(); tensor_0.GetQuantization(); tensor_0->IsPlaceHolder();
        tensor_0->IsConstTensor(); tensor_0->ConvertTensorToData(); tensor_0->FlushCacheForHandle();
        tensor_0->SaveTensorToTextByFp32(); tensor_0->SaveTensorToTextByFp32({path:?});
        tensor_0->SwapHandle(tensor_1); tensor_1->SwapHandleWithCache(tensor_0);
        spec_0.AsTransientSpec(); spec_0->GetByteSize(); spec_0->GetElementNum(); spec_0.GetQuantization();
        auto quant_0 = tim::vx::Quantization(); quant_0->Type(); quant_0->Fl(); spec_1.operator=(spec_0);"
    );
    assert_eq!(foreign(OWNED, &calls).play().unwrap(), [[255, 254]]);
    assert_eq!(foreign(BORROWED, "").play().unwrap(), [[255, 254]]);
    assert!(!path.exists());
}
