"""The talk in a stream that is not its speaker's: background, and the agent's echo."""

from streamemo.audio.segmenter import Boundary
from streamemo.events import Event, Notice, NoticeKind
from streamemo.monitor.background import Background
from streamemo.monitor.echo import Echo

NOTED_S = 2.0  # less may be only a mutter
BACKGROUND_TALK = "there is talk far quieter than the speaker's, and it is not analysed"


class OtherTalk:
    def __init__(self) -> None:
        self.background = Background()
        self.echo: Echo | None = None
        self._background_s = 0.0

    @property
    def is_known(self) -> bool:
        """Whether any has been heard, so that there is a level to ignore."""
        return self.background.is_known or (self.echo is not None and self.echo.is_known)

    def claims(self, utterance: Boundary, events: list[Event]) -> bool:
        """Whether this is such talk. Once there has been some background, a notice is appended."""
        if self.echo and self.echo.claims(utterance):
            return True
        if not self.background.claims(utterance):
            return False
        before_s = self._background_s
        self._background_s += utterance.end_s - utterance.start_s
        if before_s < NOTED_S <= self._background_s:
            at_s = round(utterance.end_s, 3)
            events.append(Notice(kind=NoticeKind.BACKGROUND_TALK, message=BACKGROUND_TALK, at=at_s))
        return True

    def ignored_db(self, now_s: float) -> float:
        level_db = self.background.ignored_db(now_s)
        return max(level_db, self.echo.ignored_db(now_s)) if self.echo else level_db
