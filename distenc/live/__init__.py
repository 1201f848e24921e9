"""`Live`: a model's sums in SQLite or Redis, where each event adds to them.

A store only keeps bytes by key, and changes several at once. All formulas run in Python, and are those of the encoders.

    front        the public class
    scoring, observing, publishing, forgetting
                 what each of its methods does
    served       a published model, as a process that scores or observes holds it
    state        the small entries that say which model and which batches count
    entries      the keys and the bytes that a store holds
    stores       what a store must do. `on_sqlite` and `on_redis` do it

Only publishing loads Numba.
"""
