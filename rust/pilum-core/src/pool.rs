//! The threads that Pilum's parallel work runs on, one for each core.
//!
//! They are apart from the caller's runtime, so decoding never stalls the caller's other tasks.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

/// Room to evaluate the deepest filter allowed.
const STACK_BYTES: usize = 8 << 20;

/// How many threads the pool has.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// A forked child has none of its parent's threads, so each process starts its own runtime.
fn runtime() -> &'static Handle {
    static RUNTIME: Mutex<Option<(u32, &'static Runtime)>> = Mutex::new(None);
    let process = std::process::id();
    let mut slot = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, runtime)) = slot.filter(|(owner, _)| *owner == process) {
        return runtime.handle();
    }
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads())
        .thread_name("pilum")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .expect("the system lets the process start threads");
    slot.insert((process, Box::leak(Box::new(runtime)))).1.handle()
}

/// Starts `work` on the pool. Dropping the task stops the work at its next `await`.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Task<T> {
    Task(runtime().spawn(work))
}

/// `work` of each of `items`, in order. One item is done on the calling thread, and more on the pool.
pub async fn map<T: Send + 'static, U: Send + 'static>(
    items: Vec<T>,
    work: impl Fn(T) -> U + Send + Sync + 'static,
) -> Vec<U> {
    if items.len() <= 1 {
        return items.into_iter().map(work).collect();
    }
    // Several tasks for each thread even out items that differ in cost.
    let per_task = items.len().div_ceil(4 * threads());
    let work = Arc::new(work);

    let mut items = items.into_iter();
    let mut tasks = Vec::new();
    while items.len() > 0 {
        let chunk = Vec::from_iter(items.by_ref().take(per_task));
        let work = work.clone();
        tasks.push(spawn(async move { Vec::from_iter(chunk.into_iter().map(&*work)) }));
    }
    futures::future::join_all(tasks).await.into_iter().flatten().collect()
}

/// `work` of each number below `count`, in order. The caller starts on them at once, and threads of the pool take what
/// is left when they wake. So work that turns out to be small never waits for another thread.
pub async fn share<T: Send + 'static, F: Future<Output = T> + Send>(
    count: usize,
    work: impl Fn(usize) -> F + Send + Sync + 'static,
) -> Vec<T> {
    let shared = Arc::new((work, AtomicUsize::new(0)));
    let take_turns = || {
        let shared = shared.clone();
        async move {
            let (work, next) = &*shared;
            let mut done = Vec::new();
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && number < count
            {
                done.push((number, work(number).await));
            }
            done
        }
    };

    let mut helpers = FuturesUnordered::from_iter((1..threads().min(count)).map(|_| spawn(take_turns())));
    let mut done = take_turns().await;
    while done.len() < count
        && let Some(more) = helpers.next().await
    {
        done.extend(more);
    }
    done.sort_unstable_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Runs `work`, which waits for tasks of the pool, on a thread of its own within the pool's runtime.
pub fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    Task(runtime().spawn_blocking(work))
}

/// Starts `work` on the pool, where it runs to its end unless the process ends first.
pub fn detach(work: impl Future<Output = ()> + Send + 'static) {
    runtime().spawn(work);
}

/// Waits on the pool's timer, so that it needs none in the caller's runtime.
pub async fn sleep(pause: Duration) {
    spawn(async move { tokio::time::sleep(pause).await }).await;
}

/// Whether the caller of [`block_on_checking`] may drop the work that runs on this thread.
#[derive(Clone, Copy, PartialEq)]
enum Interrupts {
    Allowed,
    /// The work is about to take effect, and waits for a last check.
    LastCheck,
    Held,
}

thread_local! {
    static INTERRUPTS: Cell<Option<Interrupts>> = const { Cell::new(None) };
}

/// Marks the point after which work must run to its end, since its caller could not tell whether it took effect.
///
/// Within [`block_on_checking`], the check is made once more, and then not until [`allow_interrupts`].
pub async fn hold_interrupts() {
    std::future::poll_fn(|context| match INTERRUPTS.get() {
        Some(Interrupts::Allowed | Interrupts::LastCheck) => {
            INTERRUPTS.set(Some(Interrupts::LastCheck));
            context.waker().wake_by_ref();
            Poll::Pending
        }
        Some(Interrupts::Held) | None => Poll::Ready(()),
    })
    .await;
}

/// Says that the work has had no effect after all, and can be dropped again.
pub fn allow_interrupts() {
    INTERRUPTS.set(INTERRUPTS.get().and(Some(Interrupts::Allowed)));
}

/// Gives the thread back to an outer [`block_on_checking`], if there is one.
struct Outer(Option<Interrupts>);

impl Drop for Outer {
    fn drop(&mut self) {
        INTERRUPTS.set(self.0);
    }
}

/// Runs `work` on the calling thread, for callers that are not async.
///
/// Unlike Tokio's and the `futures` crate's, it can be nested, as it is when a write pulls its input from a scan.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let Ok((output, _)) = block_on_checking(work, Duration::from_secs(3600), || Ok::<_, Infallible>(()));
    output
}

/// As [`block_on`], calling `check` once in each `period`. If that fails, the work is dropped.
/// Also returns whether the work ended with [interrupts held](hold_interrupts).
///
/// It keeps the time itself, because the pool's timers are late while all its threads are busy.
pub fn block_on_checking<T, E>(
    work: impl Future<Output = T>,
    period: Duration,
    mut check: impl FnMut() -> Result<(), E>,
) -> Result<(T, bool), E> {
    let _outer = Outer(INTERRUPTS.replace(Some(Interrupts::Allowed)));
    let _within_runtime = runtime().enter();
    let mut due = Instant::now() + period;

    let signal = Arc::new(Signal { thread: std::thread::current(), raised: AtomicBool::new(false) });
    let waker = Waker::from(signal.clone());
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok((output, INTERRUPTS.get() == Some(Interrupts::Held)));
        }
        if INTERRUPTS.get() == Some(Interrupts::LastCheck) {
            check()?;
            INTERRUPTS.set(Some(Interrupts::Held));
        }

        // Sleep until the work is woken, and make each check that falls due meanwhile.
        loop {
            if Instant::now() >= due {
                if INTERRUPTS.get() != Some(Interrupts::Held) {
                    check()?;
                }
                due = Instant::now() + period;
            }
            if signal.raised.swap(false, Ordering::Acquire) {
                break;
            }
            std::thread::park_timeout(due.saturating_duration_since(Instant::now()));
        }
    }
}

/// Wakes a blocked thread. A nested call may use up the thread's `unpark`, so the flag records the wake-up too.
struct Signal {
    thread: Thread,
    raised: AtomicBool,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raised.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

/// Work that is running on the pool.
pub struct Task<T>(JoinHandle<T>);

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Only `drop` cancels a task, so a failure seen here is a panic.
        let outcome = Pin::new(&mut self.0).poll(context);
        outcome.map(|outcome| outcome.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic())))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
