//! Watching the operations of a run on `cpu`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;
use crate::kernel::Inputs;
use crate::model::{Plan, Step};

/// An operation in the middle of a run.
pub struct Execution<'a> {
    /// The compiled graph.
    pub plan: &'a Plan,
    /// The operation.
    pub step: &'a Step,
    /// The name of the kernel that computes it: `plain`, or that of a tuned helper.
    pub kernel: &'static str,
    /// Its inputs.
    pub inputs: &'a Inputs<'a>,
}

/// Sees each operation that `cpu` executes. An error from either method ends the run.
pub trait Observer: Send + Sync {
    /// Called before the operation.
    fn before(&self, _execution: &Execution) -> Result<()> {
        Ok(())
    }

    /// Called after the operation, with what it wrote.
    fn after(&self, _execution: &Execution, _outputs: &Inputs) -> Result<()> {
        Ok(())
    }
}

/// An operation that was executed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executed {
    /// Its name, such as `Conv2d_3`.
    pub name: String,
    /// Its kind, such as `Conv2d`.
    pub kind: &'static str,
    /// The kernel that computed it.
    pub kernel: &'static str,
}

/// A log of executed operations. [`Graph::watch`](crate::Graph::watch) switches it on.
#[derive(Debug, Default)]
pub struct ExecutionLog(Mutex<Vec<Executed>>);

impl ExecutionLog {
    /// The operations executed since the last purge, in order.
    pub fn read(&self) -> Vec<Executed> {
        self.entries().clone()
    }

    /// Empties the log.
    pub fn purge(&self) {
        self.entries().clear();
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Executed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for ExecutionLog {
    fn after(&self, execution: &Execution, _: &Inputs) -> Result<()> {
        let node = &execution.plan.model[execution.step.operation];
        self.entries().push(Executed {
            name: node.name(),
            kind: node.op.kind(),
            kernel: execution.kernel,
        });
        Ok(())
    }
}
