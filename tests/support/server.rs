//! A scripted OpenAI-compatible server on loopback. It needs only `std` and `serde_json`, so that
//! unit tests and benchmarks can include this file.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

pub const KEY: &str = "sk-or-v1-scripted-0123456789abcdef";
pub const MODEL: &str = "anthropic/claude-sonnet-4";
pub const INPUT_USD: f64 = 3e-6;
pub const OUTPUT_USD: f64 = 15e-6;

/// What kind of server to be. The default is OpenRouter, at $3 and $15 a million tokens.
#[derive(Debug, Clone)]
pub struct Provider {
    /// The one entry of `/models`, or a list of them. With `None`, that page and `/key` are missing.
    pub listing: Option<Value>,
    pub reports_cost: bool,
    /// How many requests for embeddings get a 429 before one is served.
    pub busy_embeddings: usize,
    /// Answers every request in place of the usual routes.
    pub dialect: Option<Dialect>,
}

/// Another provider's API: it checks a request, and asks the script through the backend.
pub type Dialect = fn(&Http, &Backend) -> Reply;

pub struct Http {
    /// With its query, and without the `/api` that every address here starts with.
    pub path: String,
    head: Vec<String>,
    pub body: Value,
}

impl Http {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.iter().filter_map(|line| line.split_once(": "));
        fields.find(|field| field.0.eq_ignore_ascii_case(name)).map(|field| field.1)
    }
}

impl Default for Provider {
    fn default() -> Self {
        let listing = json!({
            "id": MODEL,
            "context_length": 200_000,
            "top_provider": {"context_length": 200_000, "max_completion_tokens": 64_000},
            "pricing": {"prompt": "0.000003", "completion": "0.000015"},
            "supported_parameters": ["tools", "reasoning", "temperature", "max_tokens"],
        });
        Self { listing: Some(listing), reports_cost: true, busy_embeddings: 0, dialect: None }
    }
}

impl Provider {
    /// A server that tells neither prices nor costs.
    pub fn self_hosted() -> Self {
        Self { listing: None, reports_cost: false, ..Self::default() }
    }
}

/// A chat request.
#[derive(Debug, Clone)]
pub struct Request {
    /// Counts from 0, in the order of arrival.
    pub number: usize,
    /// As a chat completion, whatever the dialect.
    pub body: Value,
    /// As it was sent.
    pub sent: Value,
}

impl Request {
    pub fn offers(&self, tool: &str) -> bool {
        items(&self.body["tools"]).iter().any(|it| it["function"]["name"] == tool)
    }

    pub fn messages(&self) -> &[Value] {
        items(&self.body["messages"])
    }

    /// How many replies the conversation has had: 0 in its first request.
    pub fn turn(&self) -> usize {
        self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    /// What is new since the model's last reply, without the system prompt.
    pub fn last_text(&self) -> String {
        let is_old = |it: &Value| it["role"] == "assistant" || it["role"] == "system";
        let old = self.messages().iter().rposition(is_old).map_or(0, |at| at + 1);
        text_of(&self.messages()[old..])
    }

    /// The text of every message, the system prompt included.
    pub fn text(&self) -> String {
        text_of(self.messages())
    }

    pub fn max_tokens(&self) -> u64 {
        self.body["max_tokens"].as_u64().expect("every request has max_tokens")
    }

    /// Whether this request repeats `earlier` unchanged and adds to it.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.body["tools"] == earlier.body["tools"]
            && self.messages().len() > earlier.messages().len()
            && self.messages().starts_with(earlier.messages())
    }
}

pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn text_of(messages: &[Value]) -> String {
    let contents = messages.iter().map(|message| &message["content"]);
    let parts = contents.flat_map(|it| items(it).iter().map(|part| &part["text"]).chain([it]));
    parts.filter_map(Value::as_str).collect::<Vec<&str>>().join("\n")
}

/// Unless it says otherwise, a reply is billed at four bytes a token.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<(String, String)>,
    pub raw: Option<(u16, String)>,
    retry_after: Option<u64>,
    delay: Duration,
    pub finish_reason: Option<&'static str>,
    thinking: Option<String>,
    prompt_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The arguments are sent as they display: a JSON value, or any text.
    pub fn tool(name: &str, arguments: impl ToString) -> Self {
        Self::default().and_tool(name, arguments)
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, json!({"error": {"code": status, "message": message}}))
    }

    /// Exactly this body.
    pub fn raw(status: u16, body: impl ToString) -> Self {
        Self { raw: Some((status, body.to_string())), ..Self::default() }
    }

    pub fn and_tool(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push((name.to_owned(), arguments.to_string()));
        self
    }

    /// A stream of exactly these events.
    pub fn stream(events: impl IntoIterator<Item = Value>) -> Self {
        Self::raw(200, events.into_iter().map(|it| format!("data: {it}\n\n")).collect::<String>())
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn finish(self, reason: &'static str) -> Self {
        Self { finish_reason: Some(reason), ..self }
    }

    /// Adds a block of reasoning, signed `signed`.
    pub fn thinking(self, text: &str) -> Self {
        Self { thinking: Some(text.to_owned()), ..self }
    }

    pub fn prompt_tokens(self, tokens: u64) -> Self {
        Self { prompt_tokens: Some(tokens), ..self }
    }

    pub fn output_tokens(self, tokens: u64) -> Self {
        Self { output_tokens: Some(tokens), ..self }
    }

    pub fn cost(self, usd: f64) -> Self {
        Self { cost_usd: Some(usd), ..self }
    }

    /// The deltas of a stream, with each call's arguments in two pieces.
    fn deltas(&self, number: usize) -> Vec<Value> {
        let thought = |key: &str, value: &str| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, key: value}]});
        let mut deltas = vec![json!({"role": "assistant"})];
        deltas.extend(self.thinking.iter().map(|text| thought("text", text)));
        deltas.push(json!({"content": self.text}));
        deltas.extend(self.thinking.iter().map(|_| thought("signature", "signed")));
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let (head, tail) =
                arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
            let (id, function) =
                (format!("call_{number}_{index}"), json!({"name": name, "arguments": head}));
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}));
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": tail}}]}));
        }
        deltas
    }

    /// Of the prompt and of the reply.
    pub fn tokens(&self, request: &Request) -> (u64, u64) {
        let written = self.text.len() + self.calls.iter().map(|call| call.1.len()).sum::<usize>();
        let prompt = self.prompt_tokens.unwrap_or(request.sent.to_string().len() as u64 / 4);
        (prompt, self.output_tokens.unwrap_or(written as u64 / 4 + 1))
    }

    fn usage(&self, request: &Request) -> Value {
        let (prompt, output) = self.tokens(request);
        let cost = self.cost_usd.unwrap_or(prompt as f64 * INPUT_USD + output as f64 * OUTPUT_USD);
        json!({"prompt_tokens": prompt, "completion_tokens": output, "cost": cost})
    }

    fn events(&self, number: usize, usage: Value) -> String {
        let usual = if self.calls.is_empty() { "stop" } else { "tool_calls" };
        let finish = json!({"delta": {}, "finish_reason": self.finish_reason.unwrap_or(usual)});
        let choices = self.deltas(number).into_iter().map(|delta| json!({"delta": delta}));
        let chunks = choices.chain([finish]).map(|choice| json!({"choices": [choice]}));
        let chunks = chunks.chain([json!({"choices": [], "usage": usage})]);
        let events: String = chunks.map(|chunk| format!("data: {chunk}\n\n")).collect();
        format!(": processing\n\n{events}data: [DONE]\n\n")
    }
}

pub struct Backend {
    provider: Provider,
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    refusals: Mutex<Vec<String>>,
    billed_usd: Mutex<f64>,
    embeddings: AtomicUsize,
    script_panicked: AtomicBool,
    stopped: AtomicBool,
}

/// Answers each connection in its own thread. It refuses any key but `KEY`, and takes none too.
pub struct Server {
    address: SocketAddr,
    state: Arc<Backend>,
}

impl Server {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_as(Provider::default(), script)
    }

    pub fn start_as(
        provider: Provider,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let state = Arc::new(Backend {
            provider,
            script: Box::new(script),
            requests: Mutex::default(),
            refusals: Mutex::default(),
            billed_usd: Mutex::default(),
            embeddings: AtomicUsize::default(),
            script_panicked: AtomicBool::default(),
            stopped: AtomicBool::default(),
        });
        let server = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.stopped.load(SeqCst))
            {
                let state = state.clone();
                thread::spawn(move || state.serve(stream));
            }
        });
        server
    }

    /// The value for `OPENROUTER_BASE_URL`.
    pub fn url(&self) -> String {
        format!("http://{}/api/v1", self.address)
    }

    /// The chat requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// The body of each answer with the status 400.
    pub fn refusals(&self) -> Vec<String> {
        self.state.refusals.lock().unwrap().clone()
    }

    pub fn embedding_requests(&self) -> usize {
        self.state.embeddings.load(SeqCst)
    }

    /// What the chat replies have cost, whether or not the server reported it.
    pub fn billed_usd(&self) -> f64 {
        *self.state.billed_usd.lock().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
        let panicked = self.state.script_panicked.load(SeqCst);
        assert!(!panicked || thread::panicking(), "the model's script panicked");
    }
}

impl Backend {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(&stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
        let path = path.trim_start_matches("/api").to_owned();
        let mut http = Http { path, head, body: Value::Null };
        let mut body = vec![0; http.header("content-length").map_or(0, |it| it.parse().unwrap())];
        reader.read_exact(&mut body)?;
        http.body = serde_json::from_slice(&body).unwrap_or_default();
        let key = http.header("authorization").map(|it| it.trim_start_matches("Bearer "));
        let reply = match (self.provider.dialect, key) {
            (_, Some(key)) if key != KEY => Reply::error(401, &format!("No such key: {key}")),
            (Some(dialect), _) => dialect(&http, self),
            (None, _) => self.route(&http),
        };
        thread::sleep(reply.delay);
        let (status, body) = reply.raw.expect("a routed reply has a body");
        if status == 400 {
            self.refusals.lock().unwrap().push(body.clone());
        }
        let kind = if body.starts_with('{') { "application/json" } else { "text/event-stream" };
        let wait = reply.retry_after.map(|it| format!("Retry-After: {it}\r\n")).unwrap_or_default();
        let response = format!(
            "HTTP/1.1 {status} Scripted\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\
             Connection: close\r\n{wait}\r\n{body}",
            body.len()
        );
        stream.write_all(response.as_bytes())
    }

    /// OpenRouter's answer.
    pub fn route(&self, http: &Http) -> Reply {
        let page = http.path.trim_start_matches("/v1").split('?').next().unwrap_or_default();
        match (page, &self.provider.listing) {
            ("/chat/completions", _) => self.chat(http),
            ("/embeddings", _) => self.embed(&http.body),
            ("/models", Some(Value::Array(all))) => Reply::raw(200, json!({"data": all})),
            ("/models", Some(listing)) => Reply::raw(200, json!({"data": [listing]})),
            ("/key", Some(_)) => Reply::raw(200, json!({"data": {"limit": null, "usage": 0}})),
            _ => Reply::error(404, "no such route"),
        }
    }

    /// Records a request, which `body` says as a chat completion, and asks the script.
    pub fn ask(&self, http: &Http, body: Value) -> (Request, Reply) {
        let mut requests = self.requests.lock().unwrap();
        let request = Request { number: requests.len(), body, sent: http.body.clone() };
        requests.push(request.clone());
        drop(requests);
        let script = std::panic::AssertUnwindSafe(|| (self.script)(&request));
        let reply = std::panic::catch_unwind(script).unwrap_or_else(|_| {
            self.script_panicked.store(true, SeqCst);
            Reply::error(401, "the model's script panicked")
        });
        (request, reply)
    }

    pub fn bill(&self, usd: f64) {
        *self.billed_usd.lock().unwrap() += usd;
    }

    fn chat(&self, http: &Http) -> Reply {
        let (request, mut reply) = self.ask(http, http.body.clone());
        if reply.raw.is_none() {
            let mut usage = reply.usage(&request);
            self.bill(usage["cost"].as_f64().unwrap());
            if !self.provider.reports_cost {
                usage["cost"].take();
            }
            reply.raw = Some((200, reply.events(request.number, usage)));
        }
        reply
    }

    /// Texts that share words get similar vectors. The items come last first, as they may.
    fn embed(&self, body: &Value) -> Reply {
        if self.embeddings.fetch_add(1, SeqCst) < self.provider.busy_embeddings {
            return Reply::error(429, "busy").retry_after(0);
        }
        let data = items(&body["input"]).iter().enumerate().rev().map(|(index, text)| {
            let mut vector = vec![0.0; 64];
            for word in text.as_str().unwrap().to_lowercase().split_whitespace() {
                vector[word.bytes().fold(0, |hash, byte| (hash * 31 + byte as usize) % 61)] += 1.0;
            }
            json!({"index": index, "embedding": vector})
        });
        let tokens = body.to_string().len() / 4;
        let cost = self.provider.reports_cost.then_some(tokens as f64 * 2e-8);
        let usage = json!({"prompt_tokens": tokens, "cost": cost});
        Reply::raw(200, json!({"data": data.collect::<Value>(), "usage": usage}))
    }
}
