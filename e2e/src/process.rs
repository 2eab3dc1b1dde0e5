//! Programs that run beside a test, and end with it.

use std::{
    fmt::Debug,
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU16, Ordering},
    thread,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let (name, log) = (command.get_program().display().to_string(), NamedTempFile::new().expect("a log file"));
        let sink = || log.as_file().try_clone().expect("the log file");
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {name} ({error}); is it on PATH?")), name, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn terminate(&self) {
        self.signal("TERM");
    }

    pub fn signal(&self, name: &str) {
        let kill = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status();
        assert!(kill.is_ok_and(|status| status.success()));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().is_ok_and(|status| status.is_none())
    }

    pub fn wait(&mut self) -> Option<i32> {
        eventually("an exit", || self.child.try_wait().expect("a status").ok_or("still running")).code()
    }

    /// Waits for it to start serving, and fails at once if it exits instead.
    #[track_caller]
    pub fn until<T, E: Debug>(&mut self, mut ready: impl FnMut() -> Result<T, E>) {
        eventually(&self.name, || {
            assert_eq!(self.child.try_wait().expect("a status"), None, "{} exited", self.name);
            ready()
        });
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- the end of the log of {}", self.name);
            let log = self.log();
            log.lines().skip(log.lines().count().saturating_sub(8)).for_each(|line| eprintln!("{line:.400}"));
        }
    }
}

/// A figure from Linux's status of a process, such as `VmRSS`, in KiB.
pub fn memory_kib(process: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find(|line| line.starts_with(field))?.split_whitespace().nth(1)?.parse().ok()
}

/// From below the range that outgoing connections take theirs from, so it stays free until it is used.
pub fn free_port() -> u16 {
    static HANDED_OUT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 40) as u16 * 500;
    let mut candidates = std::iter::repeat_with(|| first + HANDED_OUT.fetch_add(1, Ordering::Relaxed));
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free port")
}

pub fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// Retries until `attempt` succeeds. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    eventually_within(Duration::from_secs(120), what, attempt)
}

#[track_caller]
pub fn eventually_within<T, E: Debug>(patience: Duration, what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(Instant::now() < deadline, "gave up waiting for {what}: {last:?}"),
        }
        thread::sleep(Duration::from_millis(100));
    }
}

/// For [`eventually`]: fails with `state` unless `holds`.
pub fn when<T>(state: T, holds: impl FnOnce(&T) -> bool) -> Result<T, T> {
    if holds(&state) { Ok(state) } else { Err(state) }
}
