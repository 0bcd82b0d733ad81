"""Bounds what an upload may put on disk. Django stores a file as it looks for the CSRF token, before any view runs."""

from django.conf import settings
from django.core.files.uploadhandler import FileUploadHandler, StopUpload
from django.http import HttpRequest


class UploadLimit(FileUploadHandler):
    received = 0

    def receive_data_chunk(self, raw_data: bytes, start: int) -> bytes:
        self.received += len(raw_data)
        if self.received > settings.AFTERLOG_MAX_BODY:
            raise StopUpload
        return raw_data

    def file_complete(self, file_size: int) -> None:
        return None


def exceeded(request: HttpRequest) -> bool:
    limits = (handler for handler in request.upload_handlers if isinstance(handler, UploadLimit))
    return any(limit.received > settings.AFTERLOG_MAX_BODY for limit in limits)
