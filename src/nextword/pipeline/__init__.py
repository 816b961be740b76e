"""Real text on its way to a translator's net and back. It is all strings: nothing here runs a net.

line -> markup lifted -> sentences -> usual case -> markers for spans -> (the net) -> checks -> and back
"""
