//! Running a program to its end.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::{Scratch, assert_contains, binary, kubelet::NAMESPACE, root};

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(binary());
    // Whoever runs the tests keeps their own cluster and logins out of them.
    command.args(args).current_dir(root()).env("KUBECONFIG", "/dev/null").env("DOCKER_CONFIG", "/nonexistent");
    command
}

pub fn podfence(args: &[&str]) -> Finished {
    piped(args, "")
}

pub fn piped(args: &[&str], stdin: impl AsRef<[u8]>) -> Finished {
    finish(&mut command(args), stdin)
}

/// With the chart's namespace, and `values` on standard input.
pub fn helm(args: &[&str], values: &Value, kubeconfig: &str) -> Finished {
    let (mut command, home) = (Command::new("helm"), Scratch::default());
    command.args(args).args(["--namespace", NAMESPACE]).current_dir(root());
    finish(command.env("KUBECONFIG", kubeconfig).env("HOME", home.path("")), values.to_string())
}

pub fn finish(command: &mut Command, stdin: impl AsRef<[u8]>) -> Finished {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let (mut pipe, stdin) = (child.stdin.take().expect("a pipe"), stdin.as_ref());
    let output = std::thread::scope(|scope| {
        scope.spawn(move || pipe.write_all(stdin));
        child.wait_with_output().expect("an exit")
    });
    let text = |bytes| String::from_utf8(bytes).expect("UTF-8");
    Finished { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{:.4000}\nstderr:\n{:.4000}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, phrase: &str) -> Self {
        assert_contains(&self.stdout, phrase);
        self
    }

    #[track_caller]
    pub fn complains(self, phrase: &str) -> Self {
        assert_contains(&self.stderr, phrase);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {:.2000}\n{}", self.stdout, self.stderr))
    }
}
