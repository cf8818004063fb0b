//! Doing at once, on one thread, the work that many requests are waiting for.
//!
//! Any work on the index costs as much for one package as for forty, in time and in memory.

use std::sync::mpsc;

use http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::refusal::Refusal;

type Answer<A> = Result<A, Refusal>;

pub(crate) struct Batches<Q, A> {
    queue: mpsc::Sender<(Q, oneshot::Sender<Answer<A>>)>,
}

impl<Q: Send + 'static, A: Send + 'static> Batches<Q, A> {
    /// `work` gives an answer for each of the questions, or one refusal for them all. Its thread ends with this value.
    pub fn start(work: impl Fn(Vec<Q>) -> Answer<Vec<Answer<A>>> + Send + 'static) -> Self {
        let (queue, waiting) = mpsc::channel::<(Q, oneshot::Sender<Answer<A>>)>();
        let runtime = Handle::current();
        std::thread::spawn(move || {
            let _entered = runtime.enter();
            while let Ok(first) = waiting.recv() {
                let (questions, askers): (Vec<_>, Vec<_>) =
                    [first].into_iter().chain(waiting.try_iter()).unzip();
                // One batch's panic must not end the later ones.
                let answers = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    work(questions)
                })) {
                    Ok(Ok(answers)) => answers,
                    Ok(Err(refusal)) => askers.iter().map(|_| Err(refusal.clone())).collect(),
                    Err(_) => continue,
                };
                for (asker, answer) in askers.into_iter().zip(answers) {
                    // Its client may have gone.
                    let _ = asker.send(answer);
                }
            }
        });
        Self { queue }
    }

    pub async fn ask(&self, question: Q) -> Answer<A> {
        let unanswered = || {
            Refusal::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the work on the index broke off",
            )
        };
        let (asker, answer) = oneshot::channel();
        self.queue
            .send((question, asker))
            .map_err(|_| unanswered())?;
        answer.await.map_err(|_| unanswered())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_batch_share_the_next() {
        let (started, has_started) = mpsc::channel();
        let (release, released) = mpsc::channel::<()>();
        let batches = Batches::start(move |questions: Vec<u32>| {
            started.send(()).unwrap();
            let _ = released.recv();
            Ok(questions
                .iter()
                .map(|question| Ok((*question, questions.len())))
                .collect())
        });
        let mut asked = [1, 2, 3].map(|question| Box::pin(batches.ask(question)));
        for (position, answer) in asked.iter_mut().enumerate() {
            assert!(futures::poll!(answer).is_pending());
            if position == 0 {
                has_started.recv().unwrap();
            }
        }
        drop(release);
        let answers = futures::future::try_join_all(asked).await.unwrap();
        assert_eq!(answers, [(1, 1), (2, 2), (3, 2)]);
    }
}
