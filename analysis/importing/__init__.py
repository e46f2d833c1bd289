"""Other people's files as tables. All guessing about formats, columns and values is here."""
