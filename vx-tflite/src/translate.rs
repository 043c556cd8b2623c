//! Walks a model's operators in order, and has each translated.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::builder::{Builder, StateId};
use crate::file::{File, Flatbuffer, Operator, Subgraph};
use crate::operators::{self, Node};
use crate::value::Value;
use crate::{Error, Model, Port, Result, Unsupported};

/// What a tensor of the model stands for at some point of the walk.
#[derive(Clone)]
enum Binding {
    Value(Value),
    State(StateId),
    /// The handle of the variable of this name.
    Resource(Arc<str>),
}

/// What all subgraphs share.
struct Translator<'a> {
    file: &'a File<'a>,
    builder: Builder,
    variables: FxHashMap<Arc<str>, StateId>,
}

/// A subgraph, and what is known of its tensors.
struct Scope<'a> {
    graph: Subgraph<'a>,
    bindings: Vec<Option<Binding>>,
    /// Whether it is the subgraph that runs, and not one that initializes variables.
    is_main: bool,
}

pub fn translate(bytes: &[u8]) -> Result<Model> {
    let source = Flatbuffer::new(bytes);
    let file = File::read(&source)?;
    let mut translator = Translator {
        file: &file,
        builder: Builder::new(bytes.len()),
        variables: FxHashMap::default(),
    };
    let mut scope = translator.scope(0)?;
    let inputs = match translator.inputs(&mut scope) {
        // The operators that read such an input say more about what the model needs.
        Err(error @ Error::Unsupported(_)) => match translator.operators(&mut scope) {
            Err(all @ Error::Unsupported(_)) => return Err(all),
            _ => return Err(error),
        },
        inputs => inputs?,
    };
    translator.operators(&mut scope)?;
    let outputs = translator.outputs(&mut scope)?;
    let program = translator.builder.finish()?;
    Ok(Model::new(program, inputs, outputs))
}

impl<'a> Translator<'a> {
    fn scope(&self, index: usize) -> Result<Scope<'a>> {
        let graph = self.file.subgraph(index)?;
        Ok(Scope {
            bindings: vec![None; graph.tensors.len()],
            graph,
            is_main: index == 0,
        })
    }

    fn inputs(&mut self, scope: &mut Scope) -> Result<Vec<Port>> {
        let mut ports = Vec::new();
        for (place, &index) in scope.graph.inputs.iter().enumerate() {
            let tensor = &scope.graph.tensors[index];
            self.builder.name = tensor.name.clone();
            let mut declare = || {
                ensure!(
                    !tensor.is_constant(),
                    "it is a constant, or has no elements"
                );
                self.builder.input(&tensor.encoding()?, &tensor.shape()?)
            };
            let value = declare().map_err(|error| error.at(format!("input {place}")))?;
            ports.push(Port::of(&value));
            scope.bindings[index] = Some(Binding::Value(value));
        }
        Ok(ports)
    }

    fn outputs(&mut self, scope: &mut Scope) -> Result<Vec<Port>> {
        ensure!(!scope.graph.outputs.is_empty(), "the model has no outputs");
        let mut labels = FxHashMap::default();
        for (index, operator) in scope.graph.operators.iter().enumerate() {
            let label = label(index, operator);
            labels.extend(operator.outputs.iter().map(|&at| (at, label.clone())));
        }
        let mut ports = Vec::new();
        for (place, index) in scope.graph.outputs.clone().into_iter().enumerate() {
            let output: Arc<str> = format!("output {place}").into();
            self.builder.label = labels.get(&index).unwrap_or(&output).clone();
            let mut declare = || {
                let value = self.value(scope, index)?;
                if value.encoding.quantization.is_per_channel() {
                    return Err(unsupported!("it is quantized per channel"));
                }
                self.builder.output(&value)?;
                Ok(Port::of(&value))
            };
            ports.push(declare().map_err(|error| error.at(output))?);
        }
        Ok(ports)
    }

    /// Goes on past an operator that is not supported, so as to name them all.
    fn operators(&mut self, scope: &mut Scope) -> Result<()> {
        let operators = std::mem::take(&mut scope.graph.operators);
        let mut missing = BTreeMap::<_, Vec<_>>::new();
        for (index, operator) in operators.iter().enumerate() {
            self.builder.label = label(index, operator);
            match self.operator(scope, operator) {
                Ok(()) => continue,
                Err(Error::Unsupported(entries)) => entries.into_iter().for_each(|entry| {
                    let key = (operator.kind, entry.reason);
                    missing.entry(key).or_default().push(index);
                }),
                Err(error) if missing.is_empty() => return Err(error.at(label(index, operator))),
                // It may only follow from a guess below.
                Err(_) => {}
            }
            for &output in &operator.outputs {
                let tensor = &scope.graph.tensors[output];
                let mut guess = || self.builder.unknown(&tensor.encoding()?, &tensor.shape()?);
                scope.bindings[output] = guess().ok().map(|(_, value)| Binding::Value(value));
            }
        }
        scope.graph.operators = operators;
        let entries = missing
            .into_iter()
            .map(|((kind, reason), operators)| Unsupported {
                kind: kind.into(),
                operators,
                reason,
            });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.operators[0]);
        match entries.is_empty() {
            true => Ok(()),
            false => Err(Error::Unsupported(entries)),
        }
    }

    fn operator(&mut self, scope: &mut Scope, operator: &Operator) -> Result<()> {
        if operators::VARIABLE_OPERATORS.contains(&operator.kind) {
            return self.variable_operator(scope, operator);
        }
        let translation = operators::find(operator.kind)
            .ok_or_else(|| unsupported!("there is no translation to TIM-VX"))?;
        let mut node = Node {
            inputs: Vec::new(),
            states: Vec::new(),
            outputs: Vec::new(),
            options: operator.options,
        };
        for &index in &operator.inputs {
            let value = index.map(|index| self.value(scope, index));
            node.inputs.push(value.transpose()?);
            node.states.push(match index.map(|at| &scope.bindings[at]) {
                Some(Some(Binding::State(state))) => Some(*state),
                _ => None,
            });
        }
        for &index in &operator.outputs {
            let tensor = &scope.graph.tensors[index];
            ensure!(
                scope.bindings[index].is_none(),
                "it writes tensor {index}, which already has a value"
            );
            let encoding = tensor.encoding().map_err(|error| scope.at(error, index))?;
            ensure!(
                !encoding.quantization.is_per_channel(),
                "it writes tensor {index}, which is a constant"
            );
            node.outputs.push(encoding);
        }
        ensure!(!node.outputs.is_empty(), "it has no outputs");
        self.builder.name = scope.graph.tensors[operator.outputs[0]].name.clone();
        let results = translation.run(&mut self.builder, &node)?;
        self.bind(scope, operator, results)
    }

    /// Makes values the outputs of an operator.
    fn bind(&mut self, scope: &mut Scope, operator: &Operator, values: Vec<Value>) -> Result<()> {
        let (declared, found) = (operator.outputs.len(), values.len());
        ensure!(
            declared == found,
            "it has {declared} outputs, and gives {found}"
        );
        for (&index, mut value) in operator.outputs.iter().zip(values) {
            let tensor = &scope.graph.tensors[index];
            let encoding = tensor.encoding()?;
            if declared > 1 && value.name == self.builder.name {
                self.builder.rename(&value, &tensor.name);
            }
            // Operators that move elements keep the stored numbers, whatever they then stand for.
            value = match value.encoding.data_type == encoding.data_type {
                true => self.builder.cast(&value, &encoding)?,
                false => self.builder.convert(&value, &encoding)?,
            };
            value.name = tensor.name.clone();
            scope.bindings[index] = Some(Binding::Value(value));
        }
        Ok(())
    }

    /// A resource variable is a state that starts as what is first assigned to it.
    fn variable_operator(&mut self, scope: &mut Scope, operator: &Operator) -> Result<()> {
        let options = operator.options;
        let handle = operator.inputs.first().copied().flatten();
        let variable = match handle.map(|index| &scope.bindings[index]) {
            Some(Some(Binding::Resource(name))) => Some((name.clone(), self.variables.get(name))),
            _ => None,
        };
        match (
            operator.kind,
            variable,
            &operator.inputs[..],
            &operator.outputs[..],
        ) {
            ("VAR_HANDLE", _, [], &[handle]) => {
                let name = format!("{}/{}", options.string(0)?, options.string(1)?);
                scope.bindings[handle] = Some(Binding::Resource(name.into()));
            }
            ("CALL_ONCE", _, [], []) if scope.is_main && options.get::<u32>(0)? > 0 => {
                let mut initializer = self.scope(options.get::<u32>(0)? as usize)?;
                self.operators(&mut initializer)?;
            }
            ("READ_VARIABLE", Some((_, Some(&state))), [_], [_]) => {
                self.bind(scope, operator, vec![self.builder.read(state)])?;
            }
            ("READ_VARIABLE", Some((_, None)), [_], [_]) => {
                return Err(unsupported!("its variable has no first value"));
            }
            ("ASSIGN_VARIABLE", Some((name, state)), &[_, Some(index)], []) => {
                let state = state.copied();
                let value = self.value(scope, index)?;
                let state = match state {
                    Some(state) => self.builder.write(state, &value).map(|()| state)?,
                    None => self.builder.state(&value)?,
                };
                self.variables.insert(name, state);
            }
            _ => return Err(invalid!("its operands are not those of this operator")),
        }
        Ok(())
    }

    /// What a tensor is now. Constants and states are read from the file on their first use.
    fn value(&mut self, scope: &mut Scope, index: usize) -> Result<Value> {
        if scope.bindings[index].is_none() {
            let stored = self.stored(scope, index);
            scope.bindings[index] = Some(stored.map_err(|error| scope.at(error, index))?);
        }
        match &scope.bindings[index] {
            Some(Binding::Value(value)) => Ok(value.clone()),
            Some(Binding::State(state)) => Ok(self.builder.read(*state)),
            _ => Err(unsupported!("a tensor has the type resource")),
        }
    }

    fn stored(&mut self, scope: &Scope, index: usize) -> Result<Binding> {
        let (tensor, builder) = (&scope.graph.tensors[index], &mut self.builder);
        let (encoding, shape) = (tensor.encoding()?, tensor.shape()?);
        builder.name = tensor.name.clone();
        if tensor.is_constant() {
            let elements = tensor.elements()?;
            let mut bytes = builder.allocate(elements.len())?;
            bytes.copy_from_slice(&elements);
            return Ok(Binding::Value(builder.constant(encoding, &shape, bytes)));
        }
        ensure!(
            tensor.is_variable,
            "it has no data, and no earlier operator writes it"
        );
        let zeros = builder.literal(&encoding, &shape, repeat(0.0))?;
        builder.state(&zeros).map(Binding::State)
    }
}

impl Scope<'_> {
    fn at(&self, error: Error, index: usize) -> Error {
        let name = format!("{:.100}", self.graph.tensors[index].name);
        error.at(format_args!("tensor {index} {name:?}"))
    }
}

/// How reports and errors name an operator: `operator 3 CONV_2D`.
fn label(index: usize, operator: &Operator) -> Arc<str> {
    format!("operator {index} {}", operator.kind).into()
}
