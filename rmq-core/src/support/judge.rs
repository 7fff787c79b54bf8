//! For tests: asks real Spring Boot, which `.ci/spring build` has built.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

pub(crate) struct Judge(Child, Lines<BufReader<ChildStdout>>);

impl Judge {
    /// `boot` is the major version.
    pub(crate) fn start(boot: u8, topic: &str, dir: &Path) -> Self {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/spring"));
        command
            .args(["run", &boot.to_string(), topic])
            .current_dir(dir);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    /// An error is Spring's refusal.
    pub(crate) fn ask(&mut self, fields: &[String]) -> Result<String, String> {
        writeln!(self.0.stdin.as_ref().unwrap(), "{}", fields.join("\t")).unwrap();
        let answer = self
            .1
            .find_map(|line| Some(line.unwrap().strip_prefix("answer\t")?.to_owned()));
        match answer.expect("Spring has ended") {
            refusal if refusal.starts_with("refused: ") => Err(refusal),
            answer => Ok(answer),
        }
    }
}

impl Drop for Judge {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The seeds to try: `usual` of them, or `SPRING_CASES`, from `SPRING_SEED`.
pub(crate) fn seeds(usual: u64) -> std::ops::Range<u64> {
    let stated = |name| {
        std::env::var(name)
            .ok()
            .map(|number| number.parse().unwrap())
    };
    let first = stated("SPRING_SEED").unwrap_or(0);
    first..first + stated("SPRING_CASES").unwrap_or(usual)
}
