"""A call's page, and its audio. Each listen is recorded before any audio is sent."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from streamemo.console.call_view import load_call
from streamemo.console.live import page
from streamemo.console.pages.alerts import actions_by_case
from streamemo.console.recordings import recording_as_wav
from streamemo.console.store import listens
from streamemo.console.visit import Visit, found


def show_call(visit: Visit) -> Response:
    call = found(load_call(visit, visit.request.path_params["stream"]))
    actions, heard = actions_by_case(visit, call.cases), listens.listens_to(visit.db, call.streams)
    return page(visit, "call.html", call=call, actions=actions, listens=heard)


def send_clip(visit: Visit) -> Response:
    case = found(visit.allowed_cases.get(visit.request.path_params["case"]))
    if case.clip and (data := visit.console.read_clip(case.clip)):
        listens.record_listen(visit.db, case.stream, case.clip, visit.user.name)
        return Response(data, media_type="audio/wav")
    raise HTTPException(404, "The clip is not there. It may have expired, or not have been kept.")


def send_recording(visit: Visit) -> Response:
    call = found(load_call(visit, visit.request.path_params["stream"]))
    data = recording_as_wav(found(call.recording))
    listens.record_listen(visit.db, call.stream, listens.RECORDING, visit.user.name)
    return Response(data, media_type="audio/wav")
