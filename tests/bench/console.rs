//! The real console in a pseudo-terminal, watching the fake GitHub.

use std::process::Command;
use std::sync::mpsc::{self, TryRecvError};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use redwatch::clock::Clock;
use redwatch::engine::{PrKey, RefUpdateKind};
use redwatch::sim::{Defect, Proposal, World};
use sysinfo::{Pid, ProcessesToUpdate, System};

use crate::support::github::FakeGitHub;
use crate::support::sandbox::Sandbox;
use crate::support::terminal::Terminal;
use crate::timing::middle;

struct Fleet {
    world: World,
    github: FakeGitHub,
    sandbox: Sandbox,
    prs: Vec<PrKey>,
}

impl Fleet {
    /// With a hundred PRs a repo, and a first look already in the cache.
    fn of(prs: usize, config: &str) -> Self {
        let world = World::new(Clock::System);
        let repos = world.populate(prs / 100, prs, 7);
        let github = FakeGitHub::serve(&world);
        github.options().hourly_limit = None;
        let sandbox = github.sandbox();
        sandbox.write("config.toml", format!("repos = ['acme/*']\n{config}"));
        sandbox.ok(&["status"]);
        let prs = repos.iter().flat_map(|repo| (1..=100).map(|number| repo.pr(number))).collect();
        Self { world, github, sandbox, prs }
    }

    fn console(&self) -> Terminal {
        let terminal = Terminal::open(&self.sandbox, &[]);
        terminal.sees("would dispatch").sees("live, ").loses("reading ");
        terminal
    }

    fn push(&self, turn: usize) {
        _ = self.world.push(
            &self.prs[turn * 7919 % self.prs.len()],
            RefUpdateKind::FastForward,
            |_| {},
        );
        self.world.settle();
    }
}

/// Megabytes resident, and the processor time used so far.
fn usage(terminal: &Terminal) -> (f64, Duration) {
    let (mut system, pid) = (System::new().unwrap(), Pid::from_u32(terminal.pid()));
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
    let process = system.process(pid).unwrap();
    (process.memory() as f64 / 1e6, Duration::from_millis(process.accumulated_cpu_time()))
}

/// The time from a key to the frame in which the selection has moved.
fn press(terminal: &Terminal) -> Duration {
    const FIRST_ROW: usize = 3;
    let selected = |screen: &str| {
        let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains('▶'))?;
        Some((row, line.chars().take(60).collect::<String>()))
    };
    let before = selected(&terminal.screen().contents()).unwrap();
    let start = Instant::now();
    // A new ranking may have moved the selection, so the key goes by where it is.
    terminal.send(if before.0 == FIRST_ROW { "j" } else { "k" });
    terminal
        .until("the selection to move", |screen| selected(screen).is_some_and(|now| now != before))
        - start
}

pub fn keys() {
    const ROUNDS: usize = 1500;
    println!(
        "| Key to frame | 100 PRs, p50 | p99 | 10,000 PRs, p50 | p99 | p99 ratio |\n|---|---|---|---|---|---|"
    );
    for (when, config, pushing) in
        [("at rest", "", false), ("polling each second", "github.interval = '1s'", true)]
    {
        let fleets = [100, 10_000].map(|prs| Fleet::of(prs, config));
        let consoles = fleets.each_ref().map(Fleet::console);
        thread::scope(|scope| {
            // Dropping this ends the pushes, also after a panic.
            let (_measuring, done) = mpsc::channel::<()>();
            let fleets = &fleets;
            scope.spawn(move || {
                for turn in
                    (0..).take_while(|_| pushing && done.try_recv() == Err(TryRecvError::Empty))
                {
                    fleets.iter().for_each(|fleet| fleet.push(turn));
                    sleep(Duration::from_millis(300));
                }
            });
            for (view, keys, title) in
                [("causes", "1", "[Causes]"), ("all PRs", "p", "[Pull requests]")]
            {
                consoles.iter().for_each(|console| _ = console.send(keys).sees(title));
                // The two take turns, so that both meet the same noise.
                let mut times = [Vec::new(), Vec::new()];
                for side in [0, 1].repeat(ROUNDS) {
                    times[side].push(press(&consoles[side]));
                    sleep(Duration::from_millis(3));
                }
                let [[small_p50, small_p99], [large_p50, large_p99]] = times.map(|mut times| {
                    times.sort();
                    [times[ROUNDS / 2], times[ROUNDS * 99 / 100]]
                });
                let ratio = large_p99.div_duration_f64(small_p99);
                println!(
                    "| {view}, {when} | {small_p50:.2?} | {small_p99:.2?} | {large_p50:.2?} | {large_p99:.2?} | {ratio:.2}x |"
                );
            }
        });
        if !pushing {
            const IDLE: Duration = Duration::from_secs(130);
            let before = consoles.each_ref().map(usage);
            sleep(IDLE);
            for ((console, (_, earlier)), prs) in consoles.iter().zip(before).zip(["100", "10,000"])
            {
                let (memory, used) = usage(console);
                eprintln!(
                    "Idle at {prs} PRs: {:.2}% of a core, {memory:.0} MB.",
                    100.0 * (used - earlier).div_duration_f64(IDLE)
                );
            }
        }
    }
}

/// The first frame from the cache, beside `gh pr list`, with 100 ms from GitHub for both.
pub fn start() {
    let fleet = Fleet::of(1000, "");
    fleet.github.options().latency = Duration::from_millis(100);
    let first_frame = |_| {
        let start = Instant::now();
        Terminal::open(&fleet.sandbox, &[]).until("the first frame", |screen| {
            screen.contains(" red of 1000") && screen.contains("s old")
        }) - start
    };
    let ours = middle((0..9).map(first_frame));

    let start = Instant::now();
    for repo in fleet.world.projects().keys() {
        let mut gh = Command::new(std::env::var("GH").unwrap_or("gh".into()));
        gh.env_clear()
            .envs(fleet.sandbox.env())
            .env("GH_HOST", "github.localhost")
            .env("HTTP_PROXY", &fleet.github.url);
        gh.env("GH_TELEMETRY", "false").env("GH_NO_UPDATE_NOTIFIER", "1");
        let fields = "number,title,headRefOid,mergeStateStatus,statusCheckRollup";
        let Ok(listed) = gh
            .args([
                "pr",
                "list",
                "-L",
                "1000",
                "--json",
                fields,
                "-R",
                &format!("github.localhost/{repo}"),
            ])
            .output()
        else {
            return println!(
                "The first frame at 1,000 PRs takes {ours:.0?}. Install gh, or name it in GH, for the ratio."
            );
        };
        assert!(listed.status.success(), "{}", String::from_utf8_lossy(&listed.stderr));
    }
    let theirs = start.elapsed();
    println!(
        "The first frame at 1,000 PRs takes {ours:.0?}, and `gh pr list` {theirs:.1?}: {:.0}x.",
        theirs.div_duration_f64(ours)
    );
}

/// The traffic of a day, pressed into four minutes: each hour 60 pushes, 10 PRs closed and opened
/// with failures of their own, and a HOLD with its RELEASE.
pub fn day() {
    let fleet = Fleet::of(10_000, "github.interval = '1s'");
    let console = fleet.console();
    let mut memory = Vec::new();
    for hour in 0..24 {
        for minute in 0..60 {
            let turn = hour * 60 + minute;
            fleet.push(turn);
            if minute % 6 == 0 {
                let old = &fleet.prs[turn * 31 % fleet.prs.len()];
                let word: String =
                    turn.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect();
                _ = fleet.world.close(old);
                fleet.world.open(
                    &old.repo,
                    Proposal::new("New")
                        .breaks(Defect::logged("lint", &format!("error: undefined name `{word}`"))),
                );
            }
            console.send(["j", "k"][minute % 2]);
            sleep(Duration::from_millis(160));
        }
        let id = fleet.sandbox.ok(&["hold", "--all", "--reason", "an hourly drill"]);
        fleet.sandbox.ok(&["release", id.trim()]);
        fleet.github.take_stats();
        memory.push(usage(&console).0);
    }
    let quarters: Vec<_> = memory
        .chunks(6)
        .map(|hours| format!("{:.0}", hours.iter().copied().fold(0.0, f64::max)))
        .collect();
    println!(
        "The most memory at 10,000 PRs in each quarter of the day: {} MB.",
        quarters.join(", ")
    );
}
