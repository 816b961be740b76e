"""Translating documents: document -> pieces -> segments -> the translator -> and back.

A format's module has one function, `rewrite(text, translation)`. It cuts each paragraph into `Piece`s, hands them to
`translation`, and writes what comes back in their place. Nothing else here knows a format.
"""
