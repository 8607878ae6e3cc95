//! The AMQP load generator: runs a [`Workload`] against a [`Target`] and checks the count, order
//! and content of what comes back.

mod audit;
mod cpu;
mod error;
mod pace;
mod report;
mod routing;
mod run;
mod target;
mod traffic;
mod workload;

pub use audit::AuditError;
pub use error::LoadError;
pub use report::{Figures, Summary};
pub use run::run;
pub use target::{Target, TargetError};
pub use workload::Workload;
