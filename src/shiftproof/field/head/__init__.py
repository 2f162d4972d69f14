"""The linear head on the members' features: from the training images, the names and the field.

Each member gives a `View` of the field. A `Stack` makes experts of the views, and the labels weigh
them. All of it is closed-form but a few weights, so cross-validation can fit it all again.
"""

__all__: list[str] = []
