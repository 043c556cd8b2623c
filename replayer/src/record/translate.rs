//! Turns the calls that a preload library reports into those that a Rust program would make.

use vx_backend::device::bridge::{Code, Dialect, Received};
use vx_backend::{API, Bytes, CompileOption, Error, ErrorKind, Op, Result};
use vxtrace_tracer::{Call, Data, ToValue, Value, decode_plain};

use super::objects::{Address, Objects};

/// The call that a message begins. What is left of the message is its data.
pub(super) fn call(
    message: &mut Received,
    subject: Address,
    dialect: &Dialect,
    objects: &mut Objects,
) -> Result<Call> {
    let options = |message: &mut Received| {
        let relax_mode = message.flag()?;
        Ok::<_, Error>(vec![CompileOption { relax_mode }.to_value()])
    };
    let (name, arguments) = match message.code {
        Code::CreateContext => return Ok(of("on", None, vec![Value::Text("npu".into())])),
        Code::LayoutInference => {
            let context = Address(message.word()?);
            let arguments = vec![object(objects, subject)?, object(objects, context)?];
            return Ok(of("layout_inference", None, arguments));
        }
        Code::CreateGraph => ("create_graph", vec![]),
        Code::CreateGraphWithOptions => ("create_graph_with", options(message)?),
        Code::SetCompileOption => ("set_compile_option", options(message)?),
        Code::CreateTensor => {
            let spec = dialect.take_spec(message)?.to_value();
            let bytes = Some(message.bytes()?).filter(|bytes| !bytes.is_empty());
            let data = bytes.map_or(Value::Null, data);
            ("create_tensor_from_bytes", vec![spec, data])
        }
        Code::CreateTensorPlaceHolder => ("create_tensor_placeholder", vec![]),
        Code::CreateOperation => ("create_operation", vec![dialect.take_op(message)?]),
        Code::Compile => ("compile", vec![]),
        Code::CompileToBinary => ("compile_to_binary", vec![]),
        Code::Run => ("run", vec![]),
        Code::SetScalar => ("set_scalar", vec![Value::Bool(message.flag()?)]),
        Code::CopyDataToTensor => ("copy_bytes_to_tensor", vec![data(message.bytes()?)]),
        Code::CopyDataFromTensor => {
            let space = Value::Space(message.count()? as u64);
            ("copy_bytes_from_tensor", vec![space])
        }
        Code::SetRoundingPolicy => ("set_rounding_policy", dialect.take_policy(message)?),
        Code::BindInput => ("bind_input", bound(message, subject, objects)?),
        Code::BindOutput => ("bind_output", bound(message, subject, objects)?),
        Code::BindInputs => ("bind_inputs", list(bound(message, subject, objects)?)),
        Code::BindOutputs => ("bind_outputs", list(bound(message, subject, objects)?)),
        code => return Err(gap(format_args!("the preload library sent {code:?}"))),
    };
    on(objects, subject, name, arguments)
}

/// The call that says what `LayoutInference` made of `source`.
pub(super) fn layout_result(
    message: &mut Received,
    [source, result]: [Address; 2],
    objects: &mut Objects,
) -> Result<Call> {
    let mut pairs = message.list(|from| Ok([Address(from.word()?), Address(from.word()?)]))?;
    // They come in the order of their addresses, which differs from run to run.
    pairs.sort_by_cached_key(|pair| objects.get(pair[0]).ok().map(|found| found.variable.id));
    let mut arguments = Vec::new();
    for (side, graph) in [source, result].into_iter().enumerate() {
        arguments.push(object(objects, graph)?);
        let tensors = pairs.iter().map(|pair| object(objects, pair[side]));
        arguments.push(Value::List(tensors.collect::<Result<_>>()?));
    }
    Ok(of("layout_inference_gave", None, arguments))
}

/// A call of the method that traces store as `name`, on the object at `receiver`.
pub(super) fn on(
    objects: &mut Objects,
    receiver: Address,
    name: &str,
    arguments: Vec<Value>,
) -> Result<Call> {
    let receiver = objects.get(receiver)?.variable.id.into();
    Ok(of(name, Some(receiver), arguments))
}

pub(super) fn data(bytes: Bytes) -> Value {
    Value::Data(Data::Inline(bytes))
}

/// `LayoutInference` leaves layouts on operations whose tensors it has transposed. Without them
/// each statement means by itself what the driver computes, also in a text that is edited.
pub(super) fn drop_layouts(op: &mut Value) {
    if let Some(native) = (decode_plain::<Op>(op).ok()).and_then(|op| op.in_native_layouts()) {
        *op = native.to_value();
    }
}

/// The binary of the `NBG` operation that a call creates.
pub(super) fn binary_of(call: &Call) -> Option<&Bytes> {
    match call.arguments.first()?.field("binary")? {
        Value::Data(data) => data.bytes(),
        _ => None,
    }
}

pub(super) fn gap(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::MissingData, cause)
}

fn of(name: &str, receiver: Option<vxtrace_tracer::Reference>, arguments: Vec<Value>) -> Call {
    let method = API.methods().find(|method| method.name == name);
    Call::new(method.expect("the API has it"), receiver, arguments)
}

fn object(objects: &mut Objects, address: Address) -> Result<Value> {
    Ok(Value::Object(objects.get(address)?.variable.id.into()))
}

fn list(items: Vec<Value>) -> Vec<Value> {
    vec![Value::List(items)]
}

/// The tensors that are bound to an operation.
fn bound(message: &mut Received, operation: Address, objects: &mut Objects) -> Result<Vec<Value>> {
    let class = message.text()?;
    if objects.get(operation).is_err() {
        return Err(gap(format_args!(
            "the program used the operation {}, whose creation was not captured: it is the \
             program's own, such as a custom OpenCL one, or vxtrace does not know it",
            class_name(&class)
        )));
    }
    message.list(|from| object(objects, Address(from.word()?)))
}

/// The last part of a mangled name: `Blur` for `N3app4BlurE`.
fn class_name(mangled: &str) -> &str {
    let (mut name, mut rest) = (mangled, mangled.trim_start_matches('N'));
    loop {
        let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let len = rest[..rest.len() - after.len()].parse().ok();
        match len.and_then(|len| after.split_at_checked(len)) {
            Some(parts) => (name, rest) = parts,
            None => return name,
        }
    }
}
