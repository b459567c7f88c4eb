"""The `listen` command."""

import os
import stat
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli import use_one_thread
from streamemo.cli.console_options import (
    CONSOLE,
    DEFAULT_STORE,
    Store,
    WebProxy,
    WebUrl,
    console_settings,
)
from streamemo.cli.options import (
    DEFAULT_LOG,
    SECRET_VARIABLE,
    WEBHOOK_VARIABLE,
    EncoderFolder,
    ModelName,
    RecordingUrlTemplate,
    RulesPath,
    WebhookKind,
    option,
    print_message,
    split_commas,
)
from streamemo.cli.words_options import (
    CueEncoderFolder,
    Words,
    WordsLanguage,
    WordsModel,
    WordsServer,
    WordsWorkers,
    words_settings,
)
from streamemo.errors import StreamemoError
from streamemo.monitor.alert_rule import AlertRule
from streamemo.sinks.webhook_messages import Webhook, WebhookFormat
from streamemo.sources.options import MAX_STREAMS, RTP_PORTS
from streamemo.sources.source import Source, SourceKind
from streamemo.tagging.dates import DateOrder

AUDIO, ALERTS, OUTPUT, ACCESS, CAPACITY = "Audio", "Alerts", "Output", "Who gets in", "Capacity"
TAGS = "Whose call it is"
SMALL_JOB_BYTES = 4_000_000  # analysed in less time than it takes to start a worker
FIRST_BYTES_S = 1.0  # how long a pipe has to show that it is a capture
SOURCE_HELP = (
    "A file, capture or folder, - (audio or a capture on standard input), mic, mic:NAME, "
    "siprec://HOST:PORT, rtp://HOST:PORT[-PORT], audiosocket://HOST:PORT or ws://HOST:PORT. "
    "With none: a pipe, or else the microphone."
)


def listen(
    context: typer.Context,
    sources: Annotated[list[str] | None, typer.Argument(metavar="SOURCE", help=SOURCE_HELP)] = None,
    model: ModelName = "default",
    encoder_dir: EncoderFolder = None,
    check: Annotated[
        bool,
        option(
            AUDIO, "--check", help="Wait twice --idle-timeout for a call, and say what arrived."
        ),
    ] = False,
    codec: Annotated[
        str | None,
        option(
            AUDIO,
            "--format",
            metavar="FORMAT",
            help="Of raw audio that does not state it: s16le, s16be, f32le, mulaw or alaw.",
        ),
    ] = None,
    rate: Annotated[
        int | None, option(AUDIO, metavar="HZ", help="Of raw audio; 8000 for G.711.")
    ] = None,
    channels: Annotated[int, option(AUDIO, metavar="N", help="Of raw audio.")] = 1,
    payload: Annotated[
        list[str] | None,
        option(AUDIO, metavar="TYPE=CODEC", help="Map an RTP payload type, as in 118=L16/16000."),
    ] = None,
    roles: Annotated[
        str,
        option(
            AUDIO,
            "--roles",
            metavar="ROLES",
            help="Name the channels or tracks in order: caller, agent or mixed.",
        ),
    ] = "",
    agent_numbers: Annotated[
        list[str] | None,
        option(
            AUDIO,
            metavar="NUMBERS",
            help="The centre's own, for SIPREC and captures, as in '2000-2499,+44800*'.",
        ),
    ] = None,
    analyse_agents: Annotated[
        bool, option(AUDIO, "--analyse-agents", help="Analyse agents too. EU law prohibits this.")
    ] = False,
    realtime: Annotated[
        bool, option(AUDIO, "--realtime", help="Play recordings at their own speed.")
    ] = False,
    tag: Annotated[
        list[str] | None,
        option(TAGS, metavar="KEY=VALUE", help="Give every call this tag. It can be repeated."),
    ] = None,
    name_pattern: Annotated[
        str | None,
        option(
            TAGS,
            metavar="PATTERN",
            help="Read files' names, as in '{began:%Y%m%d-%H%M%S}_{agent}_{customer}'.",
        ),
    ] = None,
    call_list: Annotated[
        Path | None,
        option(
            TAGS,
            metavar="FILE",
            help="A CSV file of tags, with a `file` or `call` column. It may grow while in use.",
        ),
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        option(
            TAGS, case_sensitive=False, help="Of the list's dates, if they are like 07/01/2027."
        ),
    ] = None,
    keep_tags: Annotated[
        list[str] | None,
        option(TAGS, metavar="KEYS", help="Keep only these of the calls' own tags; * is any text."),
    ] = None,
    drop_tags: Annotated[
        list[str] | None, option(TAGS, metavar="KEYS", help="Keep none of these.")
    ] = None,
    recording_url: RecordingUrlTemplate = None,
    alert_emotions: Annotated[
        list[str] | None,
        option(
            ALERTS,
            metavar="EMOTIONS",
            help="What a rule of your own watches for. It replaces the model's alert.",
            show_default="anger",
        ),
    ] = None,
    alert_threshold: Annotated[
        float | None,
        option(
            ALERTS,
            metavar="SECONDS",
            help="Alert at this much of it…",
            show_default=f"{AlertRule.threshold_s:g}",
        ),
    ] = None,
    alert_window: Annotated[
        float | None,
        option(
            ALERTS,
            metavar="SECONDS",
            help="…within this long.",
            show_default=f"{AlertRule.window_s:g}",
        ),
    ] = None,
    webhook: Annotated[
        str | None,
        option(
            ALERTS,
            metavar="URL",
            envvar=WEBHOOK_VARIABLE,
            help="Post every alert here.",
        ),
    ] = None,
    webhook_format: WebhookKind = WebhookFormat.SLACK,
    rules: RulesPath = None,
    words: Words = False,
    words_model: WordsModel = None,
    words_language: WordsLanguage = None,
    words_server: WordsServer = None,
    words_workers: WordsWorkers = None,
    cue_encoder_dir: CueEncoderFolder = None,
    log: Annotated[
        str | None,
        option(
            OUTPUT,
            metavar="FILE",
            help=f"Append events here; - is standard output. On a terminal: {DEFAULT_LOG}.",
        ),
    ] = None,
    no_log: Annotated[bool, option(OUTPUT, "--no-log", help="Keep no log.")] = False,
    resume: Annotated[
        bool, option(OUTPUT, "--resume", help="Skip the recordings that the log holds in full.")
    ] = False,
    publish: Annotated[
        list[str] | None,
        option(
            OUTPUT,
            metavar="URL",
            help="Send events to NATS JetStream at nats://HOST:PORT, or to any of a list.",
        ),
    ] = None,
    node: Annotated[
        str | None,
        option(
            OUTPUT,
            metavar="NAME",
            help="This monitor's name in published events.",
            show_default="the host's name",
        ),
    ] = None,
    metrics: Annotated[
        str | None,
        option(OUTPUT, metavar="HOST:PORT", help="Serve /metrics for Prometheus, and /health."),
    ] = None,
    web: Annotated[
        str | None,
        option(CONSOLE, metavar="HOST:PORT", help="Serve the supervisor's console, as in :8080."),
    ] = None,
    store: Store = DEFAULT_STORE,
    web_url: WebUrl = None,
    web_proxy: WebProxy = None,
    clips: Annotated[
        Path | None,
        option(CONSOLE, metavar="DIR", help="Keep the caller's audio around each alert here."),
    ] = None,
    clip_days: Annotated[
        float,
        option(CONSOLE, metavar="DAYS", min=0, max=3650, help="Delete a clip after this long."),
    ] = 7,
    clip_megabytes: Annotated[
        float,
        option(CONSOLE, metavar="MB", min=1, max=1e9, help="Past this, the oldest clips go."),
    ] = 2000,
    review_sample: Annotated[
        float | None,
        option(
            CONSOLE,
            metavar="PERCENT",
            min=0,
            max=100,
            help="Offer near misses for review, and this many in 100 of the calls with no alert.",
        ),
    ] = None,
    allow: Annotated[
        list[str] | None,
        option(ACCESS, metavar="CIDR", help="Take audio from these networks only."),
    ] = None,
    public_url: Annotated[
        str | None,
        option(
            ACCESS, metavar="URL", help="The wss:// address that Twilio or Genesys dials and signs."
        ),
    ] = None,
    public_host: Annotated[
        str | None,
        option(
            ACCESS, metavar="HOST", help="Where SIPREC's senders reach this machine, behind NAT."
        ),
    ] = None,
    rtp_ports: Annotated[
        str,
        option(ACCESS, metavar="FIRST-LAST", help="The UDP ports that SIPREC's audio is sent to."),
    ] = f"{RTP_PORTS[0]}-{RTP_PORTS[-1]}",
    tls_cert: Annotated[
        Path | None,
        option(ACCESS, metavar="FILE", help="Serve WebSockets, SIPREC and the console over TLS."),
    ] = None,
    tls_key: Annotated[Path | None, option(ACCESS, metavar="FILE", help="Its key.")] = None,
    max_streams: Annotated[
        int, option(CAPACITY, metavar="N", min=1, help="Live streams analysed at once.")
    ] = MAX_STREAMS,
    idle_timeout: Annotated[
        float,
        option(
            CAPACITY,
            metavar="SECONDS",
            min=0.1,
            help="End a network stream after this long with no packet.",
        ),
    ] = 30,
    workers: Annotated[
        int | None,
        option(
            CAPACITY,
            metavar="N",
            min=0,
            max=256,
            help="Processes that analyse; 0 starts none.",
            show_default="one for each core",
        ),
    ] = None,
) -> None:
    """Monitor audio for emotions, and alert on sustained anger.

    Example: streamemo listen rtp://:4000 --log calls.jsonl
    """
    use_one_thread()
    from streamemo.cli import batch, outputs
    from streamemo.cli.listen_inputs import make_tagger, open_sources
    from streamemo.model.loading import load_model
    from streamemo.rules.rules_file import RulesFile
    from streamemo.runner.commands import AnalysisSettings
    from streamemo.runner.runner import Runner, default_workers
    from streamemo.sources import access
    from streamemo.sources.endpoint import parse_host, parse_port_range
    from streamemo.sources.genesys_signature import GenesysKeys
    from streamemo.sources.options import FeedOptions, parse_roles
    from streamemo.sources.rtp.payloads import parse_mapping
    from streamemo.sources.sip.parties import AgentNumbers

    if log and no_log:
        raise StreamemoError("--log and --no-log contradict each other: drop one")
    sources = sources or ["-" if _has_piped_input() else "mic"]
    if sources.count("-") > 1:
        raise StreamemoError("standard input can be read only once")
    if (tls_cert or tls_key) and not (
        tls_cert and (web or any(s.lower().startswith(("ws:", "wss:", "siprec")) for s in sources))
    ):
        raise StreamemoError(
            "TLS needs --tls-cert, and wss://, siprec:// or --web; other feeds cannot use it"
        )
    words_choices = words_model, words_language, words_server, words_workers, cue_encoder_dir
    if any(words_choices) and not words:
        raise StreamemoError("nothing is transcribed without --words: add it, or drop its options")
    if web_proxy and not web:
        raise StreamemoError("--web-proxy needs --web")
    if not (clip_days > 0 and clip_megabytes > 0 and (review_sample or 0) >= 0):
        raise StreamemoError("--clip-days and --clip-megabytes take numbers above 0")
    secrets = os.environ.get(access.TOKEN_VARIABLE), os.environ.get(access.TWILIO_VARIABLE)
    genesys = GenesysKeys.of(os.environ)
    options = FeedOptions(
        codec=codec and codec.lower(),
        sample_rate=rate,
        n_channels=channels,
        roles=parse_roles(roles),
        agent_numbers=AgentNumbers.parse(split_commas(agent_numbers)),
        realtime=realtime,
        payloads=dict(map(parse_mapping, split_commas(payload))),
        idle_s=idle_timeout,
        max_streams=max_streams,
        rtp_ports=parse_port_range(rtp_ports),
        public_host=public_host and parse_host(public_host),
        access=access.Access(
            access.parse_networks(allow or []), *secrets, public_url, tls_cert, tls_key, genesys
        ),
    )
    tagger = make_tagger(
        tag or [],
        keep=split_commas(keep_tags),
        drop=split_commas(drop_tags),
        secrets=[secret for secret in (*secrets, genesys and genesys.api_key) if secret],
        name_pattern=name_pattern,
        call_list=call_list,
        date_order=date_order,
        recording_url=recording_url,
    )
    if check:
        from streamemo.cli.check import check_sources

        analysis = AnalysisSettings(load_model(model), Path(model).name, None, analyse_agents)
        analysis.model.features.prepare()
        opened, _ = open_sources(sources, options, tagger.name_pattern)
        raise typer.Exit(0 if check_sources(opened, analysis, tagger, 2 * idle_timeout) else 1)
    default_log = DEFAULT_LOG if sys.stdout.isatty() else outputs.STANDARD_OUTPUT
    log = None if no_log else log or default_log
    if resume and log in (None, outputs.STANDARD_OUTPUT):
        raise StreamemoError("--resume needs --log FILE, to see what has been done")
    console, console_url = None, None
    if web or web_url:
        from streamemo.console.settings import claimed

        wanted = console_settings(store, web_url, web_proxy, tls_cert, tls_key, clips)
        console = context.with_resource(claimed(web, wanted)) if web else None
        console_url = (console[0] if console else wanted).url
    loaded = load_model(model)
    rule = AlertRule(
        split_commas(alert_emotions) or AlertRule.emotions,
        AlertRule.threshold_s if alert_threshold is None else alert_threshold,
        AlertRule.window_s if alert_window is None else alert_window,
    )
    is_timed = (alert_threshold, alert_window) != (None, None)
    # A model with no anger runs all the same, and a notice says that nothing can alert.
    has_rule = alert_emotions or (is_timed and not rule.missing_from(loaded.emotions))
    analysis = AnalysisSettings(
        loaded,
        Path(model).name,
        rule if has_rule else None,
        analyse_agents,
        clip_lifetime_s=clip_days * 86_400 if clips else None,
        review_share=None if review_sample is None else review_sample / 100,
    )
    rules_file = RulesFile(rules, loaded.emotions) if rules else None
    loaded.features.prepare()
    opened, folders = open_sources(sources, options, tagger.name_pattern)
    n_found = len(opened)
    if resume and log:
        opened = batch.unfinished(opened, log)
    if workers is None:
        workers = default_workers() if _needs_workers(opened) else 0
    if publish and not node:
        import socket

        node = socket.gethostname()
    runner = Runner(
        opened,
        analysis,
        n_workers=workers,
        max_streams=max_streams,
        node=node,
        paced=realtime,
        tagger=tagger,
        rules=rules_file,
        words=words_settings(opened, *words_choices) if words and opened else None,
    )
    if publish:
        from streamemo.sinks.nats import NatsSink

        runner.sinks.append(NatsSink(",".join(publish), str(node), runner.run_id, runner.notify))
    if webhook or rules_file:
        common = webhook and Webhook(webhook, webhook_format, os.environ.get(SECRET_VARIABLE))
        outputs.post_alerts(runner, common or None, rules_file, console_url)
    if clips:
        outputs.keep_clips(runner, clips, clip_days * 86_400, clip_megabytes, publish)
    if metrics:
        from streamemo.sinks.metrics import MetricsSink

        runner.sinks.append(MetricsSink(metrics, runner.status))
    if (
        (folders.paths or resume)
        and not realtime
        and all(s.kind is SourceKind.FILE for s in opened)
    ):
        progress = batch.Progress(runner, tagger, log, n_found - len(opened), folders.n_others)
        outputs.run(runner, log, progress=progress, console=console)
    else:
        outputs.run(runner, log, console=console)
    if console and not runner.is_stopping():
        again = f"; to open it again: streamemo serve {log}" * (log not in (None, "-"))
        print_message(f"the input has ended, so the console has closed{again}")


def _has_piped_input() -> bool:
    """Neither a terminal nor the null device, which is what a service gets."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def _needs_workers(sources: list[Source]) -> bool:
    from streamemo.sources.pipe import PipeSource

    if any(source.kind is SourceKind.SERVER for source in sources):
        return True
    if any(isinstance(s, PipeSource) and s.holds_capture(FIRST_BYTES_S) for s in sources):
        return True
    files = [source for source in sources if source.kind is SourceKind.FILE]
    is_many = len(files) > 1 or any(".pcap" in file.name for file in files)
    return is_many and sum(file.n_bytes for file in files) > SMALL_JOB_BYTES
