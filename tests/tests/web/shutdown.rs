//! Shutdown fails parked requests and lets running work finish. Each test ends by waiting for the
//! server's graceful shutdown.

use std::future::ready;

use springtide::web::{AsyncContext, SseEmitter, Waiters, WebTask};
use tokio::sync::oneshot;

use crate::client::Truncated;
use crate::handlers;
use crate::server::TestServer;
use crate::sse::assert_ends_with_retry;

test_on_both_frameworks! {
    fails_parked_requests_with_503,
    ends_idle_streams,
    ends_new_event_stream_with_retry,
    completes_requests_with_running_work,
}

async fn fails_parked_requests_with_503(server: &TestServer) {
    let (waiters, context) = (Waiters::<u8, String>::new(), AsyncContext::new().no_timeout());
    let requests =
        [server.serve(waiters.wait(1).no_timeout()).await, server.serve(context.clone()).await];
    server.runtime.begin_shutdown();
    for request in requests {
        let response = request.read_response().await;
        assert_eq!((response.status, response.get_header("retry-after")), (503, vec!["1"]));
    }
    assert!(waiters.wait(2).await.unwrap_err().is_shutdown());
    assert!(waiters.is_empty() && context.is_closed());
}

async fn ends_idle_streams(server: &TestServer) {
    let emitter = SseEmitter::new().on_completion(server.log.create_recorder("completed"));
    let mut events = server.serve(ready(emitter.clone())).await.read_response().await;
    let context = AsyncContext::new().no_timeout();
    context.flush().unwrap();
    let mut download = server.serve(context.clone()).await.read_response().await;

    server.runtime.begin_shutdown();
    assert_eq!(events.read_body().await.unwrap(), "");
    assert_eq!(download.read_body().await, Err(Truncated));
    assert_eq!(server.log.wait_for_entry("completed").await, ["completed"]);
}

async fn ends_new_event_stream_with_retry(server: &TestServer) {
    let (sender, receiver) = oneshot::channel();
    let emitter = SseEmitter::new();
    let response_emitter = emitter.clone();
    let handler = async move {
        receiver.await.unwrap();
        response_emitter
    };
    let request = server.serve(handler).await;
    server.runtime.begin_shutdown();
    sender.send(()).unwrap();
    assert_ends_with_retry(request.read_response().await, "").await;
    assert!(emitter.is_closed());
}

async fn completes_requests_with_running_work(server: &TestServer) {
    let [(task_sender, task_receiver), (context_sender, context_receiver)] =
        [(); 2].map(|()| oneshot::channel());
    let task = WebTask::future(async {
        task_receiver.await.unwrap();
        handlers::blocking().await.unwrap()[..4].to_owned()
    });
    let context = AsyncContext::new();
    context.start(async |context| {
        context_receiver.await?;
        context.write("done").await?;
        context.complete();
        Ok(())
    });
    let (task, context) = (server.serve(task).await, server.serve(context).await);

    server.runtime.begin_shutdown();
    task_sender.send(()).and(context_sender.send(())).unwrap();
    assert_eq!(task.read_status_and_body().await, (200, "pool".into()));
    assert_eq!(context.read_status_and_body().await, (200, "done".into()));
}
