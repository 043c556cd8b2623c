//! Operators that compute nothing themselves: variables, and calls of other subgraphs. TIM-VX has
//! no control flow, so loops are unrolled and branches chosen here.

use super::{Binding, Scope, Translator};
use crate::Result;
use crate::file::Operator;
use crate::value::Value;

/// Those that keep something between runs.
pub const VARIABLES: &[&str] = &["ASSIGN_VARIABLE", "READ_VARIABLE", "VAR_HANDLE"];
/// Those that call subgraphs.
pub const CALLS: &[&str] = &["CALL_ONCE", "IF", "STABLEHLO_COMPOSITE", "WHILE"];

/// How deep calls may nest.
const DEPTH_LIMIT: usize = 16;

impl Translator<'_> {
    /// A resource variable is a state that starts as what is first assigned to it.
    pub(super) fn variable(&mut self, scope: &mut Scope, operator: &Operator) -> Result<()> {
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
            ("READ_VARIABLE", Some((_, Some(&state))), [_], [_]) => {
                self.bind(scope, operator, vec![self.builder.read(state)])?;
            }
            ("READ_VARIABLE", Some((_, None)), [_], [_]) => {
                return Err(unsupported!("its variable has no first value"));
            }
            ("ASSIGN_VARIABLE", Some((name, state)), &[_, Some(index)], []) => {
                let state = state.copied();
                let value = self.value(scope, index)?;
                ensure!(
                    !value.encoding.quantization.is_per_channel(),
                    "its value is quantized per channel"
                );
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

    /// The results of one of [`CALLS`].
    pub(super) fn calls(
        &mut self,
        operator: &Operator,
        mut values: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let subgraph = |field| operator.options.get::<u32>(field);
        match operator.kind {
            "IF" => {
                let chosen = subgraph(usize::from(!holds(&values)?))?;
                self.call(chosen, &values[1..])
            }
            "WHILE" => {
                while holds(&self.call(subgraph(0)?, &values)?)? {
                    values = self.call(subgraph(1)?, &values)?;
                }
                Ok(values)
            }
            "STABLEHLO_COMPOSITE" => self.call(subgraph(1)?, &values),
            _ => self.call(subgraph(0)?, &values),
        }
    }

    /// The outputs of a subgraph with these inputs.
    fn call(&mut self, index: u32, arguments: &[Value]) -> Result<Vec<Value>> {
        ensure!(
            self.depth < DEPTH_LIMIT,
            "subgraphs are nested over the limit of {DEPTH_LIMIT}"
        );
        let mut scope = match self.idle.remove(&index) {
            Some(scope) => scope,
            None => Scope::new(self.file.subgraph(index)?),
        };
        let (graph, count) = (scope.graph.clone(), arguments.len());
        ensure!(
            graph.inputs.len() == count,
            "subgraph {index} takes {} inputs, and gets {count}",
            graph.inputs.len()
        );
        self.builder
            .spend(super::OPERATOR_EFFORT + graph.tensors.len())?;
        for (binding, tensor) in scope.bindings.iter_mut().zip(&graph.tensors) {
            binding.take_if(|_| !tensor.is_constant() && !tensor.is_variable);
        }
        for (&input, value) in graph.inputs.iter().zip(arguments) {
            self.builder.spend(value.effort())?;
            scope.bindings[input] = Some(Binding::Value(value.clone()));
        }
        self.depth += 1;
        let walked = self.operators(&mut scope);
        self.depth -= 1;
        walked.map_err(|error| error.at(format!("subgraph {index}")))?;
        let outputs = graph
            .outputs
            .iter()
            .map(|&output| self.value(&mut scope, output));
        let outputs = outputs.collect();
        self.idle.insert(index, scope);
        outputs
    }
}

/// Whether the first of some values is true.
fn holds(values: &[Value]) -> Result<bool> {
    let condition = values
        .first()
        .ok_or_else(|| invalid!("it has no condition"))?;
    Ok(condition.exactly("condition")? != [0])
}
