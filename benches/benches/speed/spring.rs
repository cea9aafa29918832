//! Spring's `@Async`, in a JVM that runs one round on request.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::application::THREAD_COUNT;
use crate::load::{Load, ROUND_DURATION};

/// The jars in `/usr/share/java` from Debian's `libspring-context-java` and its dependencies.
const JARS: [&str; 6] = [
    "spring3-core",
    "spring3-beans",
    "spring3-aop",
    "spring3-context",
    "aopalliance",
    "commons-logging",
];
const REQUIREMENTS: &str = "`burst-fn-spring` needs a JDK and Debian's libspring-context-java";

/// Enough rounds for the JIT compiler to finish.
const WARM_UP_ROUND_COUNT: u32 = 150;

pub(crate) struct SpringPeer {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl SpringPeer {
    pub(crate) fn start(load: Load) -> Self {
        let class_path = JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":");
        let mut process = Command::new("java")
            .args(["-XX:+UseParallelGC", "-Xms1g", "-XX:+AlwaysPreTouch", "-cp", &class_path])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/java/SpringPeer.java"))
            .arg(THREAD_COUNT.to_string())
            .arg(load.batch_size.to_string())
            .arg(ROUND_DURATION.as_nanos().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect(REQUIREMENTS);
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut peer = Self { process, output };
        for _ in 0..WARM_UP_ROUND_COUNT {
            peer.run_round();
        }
        peer
    }

    /// Returns the seconds per call over one round.
    pub(crate) fn run_round(&mut self) -> [f64; 1] {
        writeln!(self.process.stdin.as_mut().unwrap()).expect(REQUIREMENTS);
        let line = (&mut self.output).lines().next().expect(REQUIREMENTS).unwrap();
        [line.parse().unwrap()]
    }
}

impl Drop for SpringPeer {
    fn drop(&mut self) {
        // `wait` closes the JVM's standard input, which makes it exit.
        let _ = self.process.wait();
    }
}
