"""Operations on images alone."""
