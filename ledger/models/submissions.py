"""The forms that people have sent, so that none acts twice."""

from django.db import models


class Submission(models.Model):
    """Its answer is encrypted under its token, which only the browser that sent the form can give again."""

    digest = models.CharField(max_length=64, primary_key=True)  # Of the token.
    answer = models.TextField()  # Empty until there is one, and once it is forgotten.
    is_answered = models.BooleanField(default=False)
    keep_answer_until = models.FloatField(null=True, db_index=True)  # Epoch seconds.
    keep_until = models.FloatField(db_index=True)
