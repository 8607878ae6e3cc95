//! Running a system tool.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::TrialError;

/// A started tool, with its input still open.
pub struct Tool {
    program: String,
    child: Child,
}

impl Tool {
    pub fn start(command: &mut Command) -> Result<Self, TrialError> {
        let program = command.get_program().display().to_string();
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        // In a group of its own, so that Ctrl-C cannot leave a mount half made or half removed.
        match command.process_group(0).spawn() {
            Ok(child) => Ok(Self { program, child }),
            Err(error) => Err(TrialError::Spawn(program, error)),
        }
    }

    /// Gives the tool all its input, and waits for it to succeed.
    pub fn finish(self, input: &str) -> Result<(), TrialError> {
        let Self { program, mut child } = self;
        if let Some(mut pipe) = child.stdin.take() {
            // If the tool has gone, its exit status says why.
            let _ = pipe.write_all(input.as_bytes());
        }
        match child.wait_with_output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => {
                let output = String::from_utf8_lossy(&output.stderr).trim().into();
                Err(TrialError::Tool { program, output })
            }
            Err(error) => Err(TrialError::Spawn(program, error)),
        }
    }
}
