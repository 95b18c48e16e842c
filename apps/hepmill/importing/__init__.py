"""The translation of MadGraph's scripts, banners and cards into study files."""
