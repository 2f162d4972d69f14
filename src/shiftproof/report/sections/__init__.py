"""One view a section: from the results to the values that its template shows."""
