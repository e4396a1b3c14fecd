//! A TCP proxy whose replies come late, as from an etcd on slow disks.

use std::time::Duration;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub(crate) struct SlowLink {
    pub port: u16,
    _task: JoinSet<()>,
}

impl SlowLink {
    /// Passes connections on to a loopback port, until it is dropped.
    pub(crate) async fn to(server_port: u16, delay: Duration) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server_port, delay));
            }
        });
        Self { port, _task: task }
    }
}

async fn carry(mut client: TcpStream, server_port: u16, delay: Duration) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut requests, to_client) = client.split();
    let (replies, mut to_server) = server.split();
    tokio::select! {
        ended = io::copy(&mut requests, &mut to_server) => ended.map(drop),
        ended = copy_late(replies, to_client, delay) => ended,
    }
}

/// Each byte is late by `delay`, however many others are on their way.
async fn copy_late(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    delay: Duration,
) -> io::Result<()> {
    let (sender, mut on_the_way) = unbounded_channel();
    let read = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from.read(&mut buffer).await? {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = on_the_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = read => ended,
        ended = write => ended,
    }
}
