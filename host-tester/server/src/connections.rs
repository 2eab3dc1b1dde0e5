//! Bounds what slow and idle clients can hold.
//!
//! hyper has one timeout for both an idle connection and a request's head. The first must be long and the second
//! short, so this module times the head from its first byte.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use axum::http::Request;
use axum_server::accept::Accept;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Fuse},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::oneshot,
    time::{Sleep, sleep},
};
use tower_service::Service;

use super::body::TRANSFER_TIMEOUT;

/// Wraps another acceptor's connections.
#[derive(Clone)]
pub struct Bounded<A> {
    acceptor: A,
    queue: Queue,
}

impl<A> Bounded<A> {
    pub fn new(acceptor: A, most_waiting: usize) -> Self {
        Self { acceptor, queue: Queue { holders: Arc::default(), length: most_waiting } }
    }
}

impl<A, I, S> Accept<I, S> for Bounded<A>
where
    A: Accept<I, S, Future: Send + 'static>,
{
    type Stream = Connection<A::Stream>;
    type Service = Tracked<A::Service>;
    type Future = BoxFuture<'static, io::Result<(Self::Stream, Self::Service)>>;

    fn accept(&self, stream: I, service: S) -> Self::Future {
        let (queue, handshake) = (self.queue.clone(), self.acceptor.accept(stream, service));
        let mut place = queue.join();
        Box::pin(async move {
            let (stream, service) = tokio::select! {
                accepted = handshake => accepted?,
                _ = &mut place => return Err(io::ErrorKind::TimedOut.into()),
            };
            let progress = Progress(Arc::new(Mutex::new(Stage::Head(place, Deadline::default()))));
            let connection = Connection { stream, progress: progress.clone(), answer: Deadline::default() };
            Ok((connection, Tracked { service, progress, queue }))
        })
    }
}

/// The connections that wait for their client, the oldest first. That one makes room, so that none can keep others out.
#[derive(Clone)]
struct Queue {
    holders: Arc<Mutex<VecDeque<oneshot::Sender<()>>>>,
    length: usize,
}

impl Queue {
    fn join(&self) -> Place {
        let ((holder, place), mut queue) = (oneshot::channel(), lock(&self.holders));
        queue.retain(|holder| !holder.is_closed());
        if queue.len() == self.length {
            queue.pop_front();
        }
        queue.push_back(holder);
        place.fuse()
    }
}

/// Ready once the connection has been pushed out of the queue.
type Place = Fuse<oneshot::Receiver<()>>;

enum Stage {
    Head(Place, Deadline),
    /// Whatever reads the body also times it.
    Body(Place),
    Answer,
}

/// Among the extensions of each request.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<Stage>>);

impl Progress {
    /// From now on the client waits for the server, and keeps its connection.
    pub fn note_whole_request(&self) {
        *lock(&self.0) = Stage::Answer;
    }
}

#[derive(Default)]
struct Deadline(Option<Pin<Box<Sleep>>>);

impl Deadline {
    fn start(&mut self) {
        self.0.get_or_insert_with(|| Box::pin(sleep(TRANSFER_TIMEOUT)));
    }

    fn has_passed(&mut self, context: &mut Context) -> bool {
        self.0.as_mut().is_some_and(|timer| timer.poll_unpin(context).is_ready())
    }
}

pub struct Connection<S> {
    stream: S,
    progress: Progress,
    answer: Deadline,
}

impl<S: AsyncRead + Unpin> AsyncRead for Connection<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_read(context, buffer);
        let must_close = match &mut *lock(&self.progress.0) {
            Stage::Head(_, deadline) if polled.is_ready() => {
                deadline.start();
                false
            }
            Stage::Head(place, deadline) => deadline.has_passed(context) || place.poll_unpin(context).is_ready(),
            Stage::Body(place) => polled.is_pending() && place.poll_unpin(context).is_ready(),
            Stage::Answer => false,
        };
        if must_close { timed_out() } else { polled }
    }
}

impl<S> Connection<S> {
    /// An answer's time runs from the moment that the client stops taking it.
    fn unless_stalled<T>(&mut self, polled: Poll<io::Result<T>>, context: &mut Context) -> Poll<io::Result<T>> {
        if polled.is_ready() {
            return polled;
        }
        self.answer.start();
        if self.answer.has_passed(context) { timed_out() } else { Poll::Pending }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Connection<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.unless_stalled(polled, context)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(context);
        if polled.is_ready() {
            self.answer = Deadline::default();
        }
        self.unless_stalled(polled, context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_shutdown(context);
        self.unless_stalled(polled, context)
    }
}

/// Tells its connection when a request begins and ends.
#[derive(Clone)]
pub struct Tracked<S> {
    service: S,
    progress: Progress,
    queue: Queue,
}

impl<S: Service<Request<B>, Future: Send + 'static>, B> Service<Request<B>> for Tracked<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let (Progress(stage), queue) = (self.progress.clone(), self.queue.clone());
        *lock(&stage) = Stage::Body(queue.join());
        request.extensions_mut().insert(self.progress.clone());
        let await_next = move |_: &_| *lock(&stage) = Stage::Head(queue.join(), Deadline::default());
        self.service.call(request).inspect(await_next).boxed()
    }
}

fn timed_out<T>() -> Poll<io::Result<T>> {
    Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
